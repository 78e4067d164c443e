"""The prose of the French course in the real data, roughly freed from its LaTeX."""

import re

_NOT_PROSE = [
    r"(?<!\\)%[^\n]*",
    r"\\begin\{(align|eqnarray|equation|displaymath|array|tikzpicture)\*?\}.*?\\end\{\1\*?\}",
    r"\$\$.*?\$\$|\\\[.*?\\\]|\$.*?\$",
    r"\\(begin|end|index|label|ref|tikzinput|input|insertvideo|myfigure)\{[^}]*\}",
    r"\\[A-Za-z]+|[{}~\\]",
]


def course_paragraphs(real_data):
    paragraphs = []
    for chapter in sorted((real_data / "french-maths").glob("*.tex")):
        text = chapter.read_text(encoding="utf-8")
        for pattern in _NOT_PROSE:
            text = re.sub(pattern, " ", text, flags=re.DOTALL)
        paragraphs += [" ".join(part.split()) for part in re.split(r"\n\s*\n", text)]
    return [paragraph for paragraph in paragraphs if paragraph]
