"""A Pygments lexer. Unlike the parser, it must colour fragments and mistakes too."""

# mypy: allow-untyped-calls

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text
from pygments.token import Whitespace as Space

_NAME = r"[^\W\d]\w*"
_ALONE = r"(?<![.\w])"
_TEMPLATE = r"(prompt|system|require_message)( *)(=)( *)"
_TYPES = ("text", "int", "float", "bool", "file", "chat", "any", "list")
_TAGS = "(end)?(for|if|set|raw|with|macro|call|filter)|elif|else|in|is|not|and|or"


class SwarmLexer(RegexLexer):
    name = "swarmlang"
    aliases = ("swarm", "swarmlang")
    filenames = ("*.swarm",)

    # No word is reserved, so one counts as a keyword only where a statement would have it.
    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"#.*", Comment.Single),
            (
                rf"^([ \t]*)(op|agent|swarm|optimize|simulate|type)( +)({_NAME})",
                bygroups(Space, Keyword.Declaration, Space, Name.Class),
            ),
            (r'^([ \t]*)(import|let|model)(?= +[\w"])', bygroups(Space, Keyword.Declaration)),
            (
                r"^([ \t]*)((?:input +private|output +many|gather|each|lazy|input|output|label)"
                r"(?= +\w)"
                r"|reply(?= *:))",
                bygroups(Space, Keyword),
            ),
            (r"\n|[^\S\n]+", Space),
            (_TEMPLATE + '(""")', bygroups(Name, Space, Operator, Space, String), "long"),
            (_TEMPLATE + '(")', bygroups(Name, Space, Operator, Space, String), "short"),
            (r'"""[\s\S]*?"""(?!")|"([^"\\\n]|\\.)*"?', String),
            (r"\{\{", String.Interpol, "code"),
            (_ALONE + r'(for|in|as|when|prior|many|about)(?= +[\w"\[({|])', Keyword),
            (words(_TYPES, _ALONE, r"\b(?! *:)"), Keyword.Type),
            (r"->|~>", Operator),
            (_NAME + r"(?=\()", Name.Function),
            include("values"),
        ],
        "values": [
            (_ALONE + r"(true|false|none)\b", Keyword.Constant),
            (_NAME, Name),
            (r"\d[\d_]*(\.\d+)?([eE][+-]?\d+)?", Number),
            (r"[-+*/=|?<>!~%]", Operator),
            (r"[()\[\]{},.:]", Punctuation),
            (r"[\s\S]", Text),
        ],
        "long": [
            (r'"""(?!")', String, "#pop"),
            (r"\{[{%]", String.Interpol, "long tag"),
            (r'[^"{]+|["{]', String),
        ],
        "short": [
            (r'"|$', String, "#pop"),
            (r"\\(u[0-9a-fA-F]{4}|.)", String.Escape),
            (r"\{[{%]", String.Interpol, "short tag"),
            (r'[^"{\\\n]+|[{\\]', String),
        ],
        "long tag": [(r'[}%]\}|(?=""")', String.Interpol, "#pop"), include("jinja")],
        "short tag": [
            (r'[}%]\}|(?="|$)', String.Interpol, "#pop"),
            (r"""\\"[^"\n]*?\\"|'[^'"\n]*'|\\.|\'""", String),
            include("jinja"),
        ],
        "code": [(r"\}\}", String.Interpol, "#pop"), include("nested")],
        "braces": [(r"\}", Punctuation, "#pop"), include("nested")],
        "nested": [(r"\{", Punctuation, "braces"), include("jinja")],
        "jinja": [
            (r""""([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*\'""", String),
            (rf"{_ALONE}({_TAGS})\b", Keyword),
            include("values"),
        ],
    }
