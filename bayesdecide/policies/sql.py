"""A rule as a SQL expression that gives every row the action that `predict` does.

Each question becomes a condition that is true for yes. It may be null for no, since CASE then takes
its ELSE, just as a missing value answers no. A condition is written for the type that its column had
when the rule was learned, and sqlglot spells it in each dialect.
"""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import singledispatchmethod
from typing import NoReturn

import numpy as np
from sqlglot import exp
from sqlglot.dialects import Dialect

from bayesdecide.data.dates import is_repeated_hour, to_instant, wall_clock
from bayesdecide.data.features import Feature
from bayesdecide.data.tables import label_key
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing, native
from bayesdecide.policies.column_types import ColumnType, Stored
from bayesdecide.policies.forms import Form, Split, leaves
from bayesdecide.policies.questions import (
    AllOf,
    Compare,
    Flag,
    HasLabel,
    Known,
    LinearIndex,
    Missing,
    OfOneFeature,
    OneOf,
    Question,
)
from bayesdecide.policies.spellings import Spellings

_COMPARISONS = {"≤": exp.LTE, "<": exp.LT, "≥": exp.GTE}
_TEXT = ("text", "yes-or-no text", "ISO text", "year-first text")
_NUMBERS = ("number", "single precision")
_TRUTH_WORDS = {True: ("true", "yes", "1", "1.0"), False: ("false", "no", "0", "0.0")}
_EXACT_DIGITS = 15  # a decimal of up to so many digits has one nearest double, in any database
_SECONDS_PER_DAY = 86_400
_STANDARD = "postgres"  # its spelling of what is used here is the standard's
_DATES_AS_TEXT = (None, "sqlite")  # SQLite has no dates, and the standard form must run on it too
_WITH_INTERVALS = ("duckdb", "postgres")


def in_sql(
    form: Form, actions: Sequence[Hashable], types: Sequence[ColumnType], dialect: str | None
) -> str:
    """Return a CASE expression, or refuse a rule that SQL cannot state."""
    try:
        sqlglot_dialect = Dialect.get_or_raise(dialect or _STANDARD)
    except ValueError as error:
        raise InputError(
            f"{error} Choose one of sqlglot's, such as 'postgres', 'mysql' or 'bigquery'."
        ) from None
    _require_one_type([actions[position] for _, position in leaves(form)])
    conditions = _Conditions({column.name: column for column in types}, dialect)

    def case(form: Form, indent: str) -> str:
        if not isinstance(form, Split):
            return _action_literal(actions[form]).sql(sqlglot_dialect)
        condition = conditions.of(form.question).sql(sqlglot_dialect)
        if_yes = case(form.yes, indent + "  ")
        if_no = case(form.no, indent + "  ")
        return (
            f"CASE WHEN {condition}\n{indent}  THEN {if_yes}\n{indent}  ELSE {if_no}\n{indent}END"
        )

    return case(form, indent="")


def _require_one_type(actions: Sequence[Hashable]) -> None:
    if len({isinstance(action, str) for action in actions}) > 1:
        raise InputError(
            f"SQL gives a result one type, but the actions {listing(dict.fromkeys(actions))} mix text "
            "and numbers. Label them all with text."
        )


def _action_literal(action: Hashable) -> exp.Expr:
    literal = _literal(action)
    return _double(literal) if isinstance(action, float) else literal


class _Conditions:
    """Writes questions for columns of known types."""

    def __init__(self, types: dict[Hashable, ColumnType], dialect: str | None) -> None:
        self._types = types
        self._dialect = dialect

    def of(self, question: Question) -> exp.Expr:
        """Return a condition that is true just where the answer is yes."""
        condition = self._if_known(question)
        if isinstance(question, OfOneFeature) and question.missing:
            return exp.or_(condition, self._is_missing(question.feature))
        return condition

    @singledispatchmethod
    def _if_known(self, question: Question) -> exp.Expr:
        """Return the condition for units that have a value, by the type of question."""
        raise InputError("To export this rule, give its group as a column's name or as a dict.")

    @_if_known.register
    def _missing(self, question: Missing) -> exp.Expr:
        return self._is_missing(question.feature)

    @_if_known.register
    def _known(self, question: Known) -> exp.Expr:
        return exp.not_(self._is_missing(question.feature))

    @_if_known.register
    def _all_of(self, question: AllOf) -> exp.Expr:
        return exp.and_(*map(self.of, question.tests)) if question.tests else exp.true()

    @_if_known.register
    def _compare(self, question: Compare) -> exp.Expr:
        feature = question.feature
        value = question.value
        if feature.kind == "date":
            left = self._date(feature)
            right = self._date_literal(feature, value)
        elif self._stored(feature) == "duration" and self._dialect in _WITH_INTERVALS:
            seconds = exp.Extract(this=exp.var("EPOCH"), expression=_column(feature))
            left = seconds / _SECONDS_PER_DAY
            right = _literal(value)
        else:
            # Large whole numbers are compared as `predict` holds them, in double precision.
            left = self._number(feature, as_double=abs(value) >= 10**_EXACT_DIGITS)
            right = _literal(value)
        return _COMPARISONS[question.sign](this=left, expression=right)

    @_if_known.register
    def _flag(self, question: Flag) -> exp.Expr:
        feature = question.feature
        value = question.value
        if self._stored(feature) == "boolean":
            return _column(feature).eq(value)
        if self._stored(feature) == "yes-or-no text":
            return exp.Lower(this=self._trimmed(feature)).isin(*_TRUTH_WORDS[value])
        return self._number(feature).eq(int(value))

    @_if_known.register
    def _one_of(self, question: OneOf) -> exp.Expr:
        feature = question.feature
        levels = question.levels
        if not levels:
            return exp.false()
        if self._stored(feature) == "boolean":
            return _column(feature).isin(*(level == "True" for level in levels))
        if self._stored(feature) in _NUMBERS:
            self._require_short(feature, [float(level) for level in feature.levels if "." in level])
            return self._among_numbers(feature, list(map(_level_as_number, levels)))
        texts = self._texts_read_as(feature, levels)
        return self._case_sensitive(_column(feature)).isin(*map(self._text, texts))

    @_if_known.register
    def _has_label(self, question: HasLabel) -> exp.Expr:
        feature = question.feature
        stored = self._stored(feature)
        if stored != "boolean" and stored not in _NUMBERS:
            return self._among_spellings(feature, question.levels)
        keys = dict.fromkeys(map(label_key, question.levels))
        if stored == "boolean":
            truths = [truth for truth in (True, False) if truth in keys]
            return _column(feature).isin(*truths) if truths else exp.false()
        numbers = [Decimal(key) for key in keys if isinstance(key, Decimal | float)]
        values = [int(number) if number == int(number) else float(number) for number in numbers]
        if stored == "single precision":
            values = [float(np.float32(value)) for value in values]
        self._require_short(feature, [value for value in values if not value.is_integer()])
        return self._among_numbers(feature, values) if values else exp.false()

    def _among_numbers(self, feature: Feature, values: Sequence[float]) -> exp.Expr:
        # pandas gives a database the numbers in a categorical column as text.
        number = self._number(feature, as_double=max(map(abs, values)) < 10**_EXACT_DIGITS)
        return number.isin(*map(_literal, values))

    def _require_short(self, feature: Feature, fractions: Sequence[float]) -> None:
        if not all(map(_is_short, fractions)):
            self._refuse(feature, "rounded numbers")

    def _among_spellings(self, feature: Feature, labels: Sequence[str]) -> exp.Expr:
        if not labels:
            return exp.false()
        spellings = Spellings.of(self._texts_read_as(feature, labels))
        trimmed = self._trimmed(feature)
        lookups = [
            (exp.Lower(this=trimmed.copy()), spellings.lower_case),
            (trimmed, spellings.exact),
        ]
        conditions = [
            self._case_sensitive(cell).isin(*map(self._text, sorted(texts)))
            for cell, texts in lookups
            if texts
        ]
        return exp.or_(*conditions)

    def _texts_read_as(self, feature: Feature, levels: Sequence[str]) -> list[str]:
        """Return some levels of a text column, and the other text in it that was read as them."""
        if self._stored(feature) not in _TEXT:
            self._refuse(feature, "text")
        others = [text for text, level in self._types[feature.name].spellings if level in levels]
        return [*levels, *others]

    @_if_known.register
    def _weighted_sum(self, question: LinearIndex) -> exp.Expr:
        # Doubles throughout and in the same order, so that the sum is rounded as in `predict`.
        products = [
            exp.Mul(this=_literal(weight), expression=self._term(term))
            for weight, term in zip(question.weights, question.terms, strict=True)
        ]
        total: exp.Expr = products[0]
        for product in products[1:]:
            total = exp.Add(this=total, expression=product)
        return exp.GT(this=total, expression=_literal(question.threshold))

    def _term(self, term: Feature | Question) -> exp.Expr:
        if isinstance(term, Feature):
            return self._number(term, as_double=True)
        return _double(exp.case().when(self.of(term), _literal(1)).else_(_literal(0)))

    def _stored(self, feature: Feature) -> Stored:
        return self._types[feature.name].stored

    def _is_missing(self, feature: Feature) -> exp.Expr:
        if self._stored(feature) == "other":
            self._refuse(feature, "one type")
        is_text = self._stored(feature) in _TEXT
        return (self._trimmed(feature) if is_text else _column(feature)).is_(exp.null())

    def _trimmed(self, feature: Feature) -> exp.Expr:
        """Return a column as text, with null for blanks. A database may have given it another type."""
        text: exp.Expr = exp.cast(_column(feature), "TEXT")
        for blank, level in self._types[feature.name].spellings:
            if not level:
                text = exp.Nullif(this=text, expression=self._text(blank))
        return exp.Nullif(this=exp.Trim(this=text), expression=_literal(""))

    def _number(self, feature: Feature, *, as_double: bool = False) -> exp.Expr:
        stored = self._stored(feature)
        if stored == "text":
            return _double(self._trimmed(feature))
        if stored == "boolean":
            return _double(exp.cast(_column(feature), "INT"))
        if stored not in _NUMBERS:
            self._refuse(feature, "a number of days" if stored == "duration" else "numbers")
        # Against a single-precision column, some databases would round the threshold instead.
        widen = as_double or stored == "single precision"
        return _double(_column(feature)) if widen else _column(feature)

    def _date(self, feature: Feature) -> exp.Expr:
        stored = self._stored(feature)
        if stored in ("date", "timestamp", "zoned timestamp"):
            return _column(feature)
        if stored not in _TEXT:
            self._refuse(feature, "dates, as pandas.to_datetime does,")
        text = self._trimmed(feature)
        if stored == "year-first text":  # text in ISO form sorts as its dates do
            for mark, iso in (("/", "-"), ("T", " "), ("Z", "")):
                text = exp.func("REPLACE", text, _literal(mark), _literal(iso))
        return text

    def _date_literal(self, feature: Feature, days: float) -> exp.Expr:
        stored = self._stored(feature)
        instant = to_instant(days, feature.time_zone)
        if stored in _TEXT:
            return _literal(wall_clock(days))
        local = instant.tz_localize(None)
        if stored == "zoned timestamp":
            text = str(instant)
            sql_type = "TIMESTAMPTZ"
        elif local == local.normalize():
            text = str(local.date())
            sql_type = "DATETIME" if stored == "timestamp" else "DATE"
        else:
            text = str(local)
            sql_type = "DATETIME"
        if self._dialect not in _DATES_AS_TEXT:
            return exp.cast(_literal(text), sql_type)
        # In the hour that the clocks repeat, local times as text are out of order.
        if is_repeated_hour(days, feature.time_zone):
            self._refuse(feature, "UTC")
        return _literal(text)

    def _text(self, text: str) -> exp.Expr:
        return exp.National(this=text) if self._dialect == "tsql" else _literal(text)

    def _case_sensitive(self, text: exp.Expr) -> exp.Expr:
        """Tell 'a' from 'A', as MySQL and SQL Server by default do not."""
        if self._dialect == "mysql":
            return exp.cast(text, "BINARY")
        if self._dialect == "tsql":
            return exp.Collate(this=text, expression=exp.var("Latin1_General_BIN2"))
        return text

    def _refuse(self, feature: Feature, remedy: str) -> NoReturn:
        raise InputError(
            f"SQL cannot be sure to read column {feature.name!r} as the rule does, because "
            f"databases differ on values of its type or spelling. Convert it to {remedy} in your "
            "table and in the database, and find the rule again."
        )


def _column(feature: Feature) -> exp.Column:
    return exp.column(str(feature.name), quoted=True)


def _level_as_number(level: str) -> float:
    return int(level) if level.lstrip("-").isdigit() else float(level)


def _double(value: exp.Expr) -> exp.Expr:
    return exp.cast(value, "DOUBLE")


def _is_short(value: float) -> bool:
    """Tell whether a number survives being written as a decimal of `_EXACT_DIGITS` digits."""
    return float(f"{value:.{_EXACT_DIGITS}g}") == value


def _literal(value: Hashable) -> exp.Expr:
    value = native(value)
    if not isinstance(value, float):
        return exp.convert(value)
    if not _is_short(value):
        return exp.Literal.number(f"{value:.16e}")  # an exponent makes it a double, not a decimal
    is_whole = value.is_integer() and abs(value) < 10**_EXACT_DIGITS
    return exp.convert(int(value) if is_whole else value)
