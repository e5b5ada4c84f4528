"""This reads numbers as spreadsheets write them: 1,234.5 and 1.234,5 and 1 234,5 all become 1234.5."""

from typing import Any

from .....sketches.native.column import Column, Ints
from ....decode.arrow import pc
from ....failures import FatalError

_SPACERS = " '’\u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}
_WAY_OUT = "pass --decimal . or --decimal , for the mark before the decimals"


def _spelling(mark: str) -> str:
    """Digits in threes or, as in India, in twos before the last three."""
    grouped = (rf"[1-9]\d{{0,2}}(([{it}]\d{{3}})+|([{it}]\d\d)+[{it}]\d{{3}})" for it in (_OTHER_MARK[mark], _SPACERS))
    return rf"^[-+]?((\d+|{'|'.join(grouped)})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


class Numerals:
    """This keeps one column's decimal mark: what the user said, or else what the first unambiguous cells show.

    A cell that fits both marks before that, or only the other mark after it, stops the job. No number is guessed.
    """

    def __init__(self, name: str, mark: str | None, delimiter: str) -> None:
        self._name, self._mark, self._is_given = name, mark, mark is not None
        self._commas_separate = delimiter == ","

    def plain(self, cells: Any, lines: Ints) -> Any:
        """Arrow text with each number as a plain decimal. What is no number stays no number."""
        text = Column.from_arrow(cells).packed().tobytes()
        if not any(it.encode() in text for it in _SPACERS + ("," if self._mark == "." else ",.")):
            return cells
        fits = {mark: pc.match_substring_regex(cells, _spelling(mark)) for mark in _OTHER_MARK}
        if not self._is_given:
            self._settle(cells, lines, fits)
        mark = self._mark or "."
        plain = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]}{_SPACERS}]", "")
        # With decimal commas 1.5 is no number, though it looks like one from here on.
        others = pc.if_else(fits["."], pc.replace_substring(cells, ".", ","), cells)
        return pc.if_else(fits[mark], pc.replace_substring(plain, ",", "."), others)

    def _settle(self, cells: Any, lines: Ints, fits: dict[str, Any]) -> None:
        def first(mask: Any) -> int:
            return pc.index(mask, True).as_py()

        def refuse(row: int, cause: str) -> FatalError:
            return FatalError(f"line {lines[row]:,}: {cells[row].as_py()[:40]} in {self._name} {cause}: {_WAY_OUT}")

        proofs = {mark: first(pc.and_not(fits[mark], fits[other])) for mark, other in _OTHER_MARK.items()}
        proofs = {mark: row for mark, row in proofs.items() if row >= 0}
        self._mark = self._mark or min(proofs, key=proofs.__getitem__, default=None)
        if self._mark is None:
            unclear = pc.and_(fits["."], pc.match_substring_regex(cells, "," if self._commas_separate else "[.,]"))
            if (row := first(unclear)) >= 0:
                raise refuse(row, "could have decimals or thousands")
            if first(pc.and_(fits["."], pc.match_substring(cells, "."))) >= 0:
                self._mark = "."  # between commas, 1.234 has decimals
        elif (other := _OTHER_MARK[self._mark]) in proofs:
            raise refuse(proofs[other], "has another decimal mark than the numbers before it")
