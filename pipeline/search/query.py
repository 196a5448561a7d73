"""The syntax of queries: text in, a tree out."""

import re
from dataclasses import dataclass
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from pipeline.search.errors import QueryError

MAX_LENGTH = 4096
MAX_DEPTH = 32

NAME = r"(?:[^\W\d]|@)(?:[\w.@-]*\w)?"
OPERATOR = r"(?::|[<>]=?+)"
QUOTED = r'"(?:[^"\\]|\\[\s\S])*+"'
# Brackets that open inside a word and close in it belong to it, as in main().
BARE = r'[^\s()"](?:[^\s()]|\([^\s()]*+\))*+'
FIELD = re.compile(rf"({NAME})({OPERATOR})(.*)", re.DOTALL)

GRAMMAR = rf"""
    ?start: any_of
    ?any_of: all_of (_OR all_of)*
    ?all_of: operand (_AND? operand)*
    ?operand: NOT operand -> negation
        | OPEN any_of _CLOSE -> group
        | QUOTED_FIELD -> word
        | WORD -> word
        | PHRASE -> phrase

    _OR.2: /OR(?![^\s("])/
    _AND.2: /AND(?![^\s("])/
    NOT.2: /NOT(?![^\s("])|-(?=[^\s)>-])/
    OPEN: "("
    _CLOSE: ")"
    QUOTED_FIELD.1: /{NAME}{OPERATOR}{QUOTED}/
    PHRASE: /{QUOTED}/
    WORD: /{BARE}/
    %ignore /\s+/
"""


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Field:
    name: str
    operator: str
    value: str
    quoted: bool
    position: int  # Of the value, for errors.


@dataclass(frozen=True)
class Regex:
    pattern: str
    position: int


@dataclass(frozen=True)
class Not:
    operand: "Node"


@dataclass(frozen=True)
class AllOf:
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class AnyOf:
    operands: tuple["Node", ...]


Node = Text | Field | Regex | Not | AllOf | AnyOf
Nested = tuple[Node, int]  # A tree and its levels of brackets and negation.


@v_args(inline=True)
class TreeBuilder(Transformer[Token, Any]):
    def any_of(self, *operands: Nested) -> Nested:
        nodes, depths = zip(*operands, strict=True)
        return AnyOf(nodes), max(depths)

    def all_of(self, *operands: Nested) -> Nested:
        nodes, depths = zip(*operands, strict=True)
        return AllOf(nodes), max(depths)

    def negation(self, token: Token, operand: Nested) -> Nested:
        node, depth = self.group(token, operand)
        return Not(node), depth

    def group(self, token: Token, operand: Nested) -> Nested:
        node, depth = operand
        if depth == MAX_DEPTH:
            raise QueryError(f"a query may nest {MAX_DEPTH} levels deep.", token.start_pos or 0)
        return node, depth + 1

    def phrase(self, token: Token) -> Nested:
        return Text(unquote(token)), 0

    def word(self, token: Token) -> Nested:
        return read_word(token), 0


PARSER = Lark(GRAMMAR, parser="lalr", lexer="basic", transformer=TreeBuilder())
UNCLOSED_QUOTE = r"this quote is never closed. Close it, or write \" inside quotes to find one."


def parse(query: str) -> Node:
    """Raise QueryError, which knows the place, if the query is malformed."""
    if len(query) > MAX_LENGTH:
        raise QueryError(f"a query may be {MAX_LENGTH:,} characters long.", MAX_LENGTH)
    if broken := re.search("[\ud800-\udfff]", query):
        raise QueryError(r"this byte is not UTF-8. Records show one as \xff.", broken.start())
    if not query.strip():
        return AllOf(())
    try:
        nested: Any = PARSER.parse(query)
    except UnexpectedCharacters as error:
        raise QueryError(UNCLOSED_QUOTE, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise explain(error.token, query) from None
    return nested[0]


def explain(token: Token, query: str) -> QueryError:
    if token.type != "$END":
        problem = f'"{token}" is out of place. To find it as text, put it in quotes.'
        return QueryError(problem, token.start_pos or 0)
    end = len(query.rstrip())
    if (last := list(PARSER.lex(query))[-1]).type in ("_OR", "_AND", "NOT", "OPEN"):
        return QueryError(f'something must follow "{last}". To find it, put it in quotes.', end)
    return QueryError('a "(" is never closed. Add ")", or put the text in quotes.', end)


def read_word(token: Token) -> Node:
    if not (parts := FIELD.fullmatch(token)):
        return Text(str(token))
    name, operator, value = parts.groups()
    position = (token.start_pos or 0) + parts.start(3)
    quoted = token.type == "QUOTED_FIELD"
    if value.startswith('"') and not quoted:
        raise QueryError(UNCLOSED_QUOTE, position)
    if operator == ":" and not value:
        return Text(str(token))  # ValueError:
    if not value:
        raise QueryError(f'a value must follow "{operator}", with no space.', position)
    if operator != ":" and not quoted and re.search("[<>]", value):
        return Text(str(token))  # List<String>
    if (name, operator) == ("re", ":"):
        return Regex(value[1:-1] if quoted else value, position)
    return Field(name, operator, unquote(value) if quoted else value, quoted, position)


def unquote(quoted: str) -> str:
    """Other backslashes stay, so that a Windows path can be pasted."""
    return re.sub(r'\\(["\\])', r"\1", quoted[1:-1])
