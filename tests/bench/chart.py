"""A bar chart of speed-ups, on a logarithmic scale, as SVG."""

import math

LEFT, TOP, DECADE, BAR, GAP = 100, 64, 200, 14, 12
COLOURS = ["#1f6fb2", "#e08a1e"]


def x_of(speed_up):
    return round(LEFT + DECADE * math.log10(max(speed_up, 1)))


def text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def box(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def draw(speed_ups, series):
    """`speed_ups` has a figure for each of the series, by workload."""
    row = len(series) * BAR + GAP
    bottom = TOP + len(speed_ups) * row
    width, height = x_of(max(map(max, speed_ups.values()))) + 70, bottom + 24
    parts = [box(0, 0, width, height, "white")]
    parts.append(text(LEFT, 20, "Speed of gradwire's C API over PyTorch RPC from Python"))
    for i, name in enumerate(series):
        parts += [box(LEFT + 110 * i, 32, 12, 12, COLOURS[i]), text(LEFT + 110 * i + 18, 43, name)]
    for mark in (1, 3, 10, 30, 100):
        parts.append(box(x_of(mark), TOP - 6, 1, bottom - TOP, "#ddd"))
        parts.append(text(x_of(mark), bottom + 10, f"{mark}×", "middle"))
    for k, (workload, figures) in enumerate(speed_ups.items()):
        parts.append(text(LEFT - 8, TOP + k * row + BAR + 4, workload, "end"))
        for i, figure in enumerate(figures):
            y = TOP + k * row + i * BAR
            parts.append(box(LEFT, y, x_of(figure) - LEFT, BAR - 1, COLOURS[i]))
            parts.append(text(x_of(figure) + 4, y + 11, f"{figure:.{int(figure < 10)}f}×"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
    )
