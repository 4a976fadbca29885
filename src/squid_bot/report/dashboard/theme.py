"""Colours. The picture is drawn light, and carries a style sheet that turns it dark for a reader who prefers that.

The series' colours are from Okabe and Ito's palette for colour-blind readers. Red is never set against green.
"""

PAPER, INK, MUTED, GRID, SHADE = "#ffffff", "#1f2328", "#59636e", "#dde2e7", "#eff2f5"
BLUE, SKY, ORANGE, VERMILION, PINK = "#0072b2", "#8ccbf0", "#f0b429", "#c4500a", "#cc79a7"
GREY, PALE = "#8c959f", "#cfd6dd"

DARK = {
    PAPER: "#0d1117",
    INK: "#f0f6fc",
    MUTED: "#9ea7b3",
    GRID: "#2a313c",
    SHADE: "#1a212b",
    BLUE: "#2f86c9",
    SKY: "#a5d8f7",
    VERMILION: "#e0661b",
    GREY: "#78828e",
    PALE: "#414a56",
}

STYLE = {
    "svg.fonttype": "none",  # text stays text: small, searchable, and in any script
    "svg.hashsalt": "squid-bot",  # the same figures give the same file
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 12,
    "text.color": INK,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": GRID,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "legend.frameon": False,
    "legend.handlelength": 1.1,
    "legend.handletextpad": 0.45,
    "legend.columnspacing": 1.1,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.5,
    "legend.labelcolor": MUTED,
}


def dark_style_sheet() -> str:
    rules = (
        f'[style*="{part}: {light}"]{{{part}:{dark}!important}}'
        for light, dark in DARK.items()
        for part in ("fill", "stroke")
    )
    return f"@media (prefers-color-scheme: dark){{{''.join(rules)}}}"
