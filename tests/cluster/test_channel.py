"""Each question between the driver and a worker is answered, and closing takes bounded time."""

import asyncio
import contextlib
import threading

import pytest

from swarmlang.cluster import connection
from swarmlang.cluster.channel import Channel
from swarmlang.diagnostics import ModelError, SetupError, SwarmError

pytest.importorskip("distributed")  # importing it makes `pickle` take tracebacks along


def ask(handle):
    async def over_a_channel():
        here, there = Channel(None), Channel(handle)
        asking = asyncio.create_task(here.ask())
        async with asyncio.timeout(5):
            there.receive(await here.collect())
            here.receive(await there.collect())
            return await asking

    return asyncio.run(over_a_channel())


def raising(error):
    async def handle():
        raise error

    return handle


def test_an_error_arrives_whole_however_long_its_traceback_and_whatever_its_cause():
    error = ModelError("refused", "mend the key", "Wrong key")
    error.__cause__ = OSError(threading.Lock())
    for _ in range(2_000):
        with contextlib.suppress(ModelError):
            raise error
    with pytest.raises(ModelError) as arrived:
        ask(raising(error))
    assert vars(arrived.value) == vars(error)

    async def in_a_result():
        return [error]

    assert str(ask(in_a_result)[0]) == str(error)


def test_an_error_of_a_class_that_the_other_end_lacks_arrives_as_its_base():
    class NoLicenceError(SetupError):
        def __init__(self, product, seats):
            super().__init__(f"{product} has {seats} seats")

    with pytest.raises(SetupError, match="Solver has 0 seats"):
        ask(raising(NoLicenceError("Solver", 0)))


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (asyncio.CancelledError(), SwarmError, "stopped"),
        (Panic("in an extension"), RuntimeError, "in an extension"),
        (KeyError(threading.Lock()), RuntimeError, "KeyError"),
    ],
)
def test_work_that_ends_in_any_other_way_is_answered(error, kind, words):
    with pytest.raises(kind, match=words):
        ask(raising(error))


def test_a_result_that_cannot_be_sent_is_answered_by_an_error():
    async def handle():
        return threading.Lock()

    with pytest.raises(SwarmError, match="can't be sent"):
        ask(handle)


def test_closing_gives_up_on_a_client_that_swallows_cancellation(monkeypatch):
    class Client:
        async def close(self):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(30)
            await asyncio.sleep(30)

    async def close():
        async with asyncio.timeout(5):
            await connection.close(Client())
        await asyncio.sleep(0)

    monkeypatch.setattr(connection, "CLOSE_SECONDS", 0.01)
    asyncio.run(close())
