"""A small bar chart in SVG. It has no background, and its colours can be read on white and on near-black."""

from html import escape

_ROW, _LABELS, _BARS, _VALUES = 26, 225, 360, 85
_GREY, _BLUE = "#737d88", "#2f81f7"


def bar_chart(title: str, bars: dict[str, float], highlight: str) -> str:
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABELS + _BARS + _VALUES}" height="{_ROW * (len(bars) + 1)}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_GREY}">',
        f"<title>{escape(title)}</title>",
        f'<text x="{_LABELS}" y="16" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (label, value) in enumerate(sorted(bars.items(), key=lambda bar: -bar[1]), 1):
        width = _BARS * value / max(bars.values())
        style = f' fill="{_BLUE}" font-weight="bold"' if label == highlight else ""
        lines.append(
            f'<g transform="translate({_LABELS} {_ROW * row})"{style}>'
            f'<text x="-8" y="14" text-anchor="end">{escape(label)}</text>'
            f'<rect width="{width:.1f}" height="18" rx="2"/>'
            f'<text x="{width + 6:.1f}" y="14">{round(value, -3):,.0f}</text></g>'
        )
    return "\n".join([*lines, "</svg>\n"])
