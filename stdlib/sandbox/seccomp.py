"""The system calls that a program in bubblewrap may not make, as a seccomp filter.

Resource limits alone don't hold: the one on processes is waived for root, and the one on memory
counts a single process's address space.
"""

import errno
import struct

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# Each call's number on the architectures above, in their order. Arm has no fork of its own.
_FATAL = {"clone": (56, 220), "clone3": (435, 435), "fork": (57, None), "vfork": (58, None)}
_DENIED = {
    # Memory outside the address space
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "io_uring_setup": (425, 425),
    # Sockets that no network namespace confines, such as a virtual machine's to its host
    "socket": (41, 198),
    # The user's kernel keyrings
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # A nested namespace, where it could mount
    "unshare": (272, 97),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _FIRST_X32_CALL = 0, 4, 0x40000000
_KILL, _DENY, _ALLOW = 0x80000000, 0x00050000 | errno.EPERM, 0x7FFF0000


def program(machine: str) -> bytes:
    """Builds the filter in classic BPF. An instruction is (code, skip if true, if false, value)."""
    column = list(ARCHITECTURES).index(machine)
    instructions = [
        # Another calling convention numbers its calls otherwise, and would slip past the tables.
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL),
        (_RETURN, 0, 0, _KILL),
    ]
    for calls, action in ((_FATAL.values(), _KILL), (_DENIED.values(), _DENY)):
        for numbers in calls:
            if (number := numbers[column]) is not None:
                instructions += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, action)]
    instructions.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
