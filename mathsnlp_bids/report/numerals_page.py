"""The report of `mathsnlp numerals`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mathsnlp_bids.report import numerals_figures as draw
from mathsnlp_bids.report.page import data_uri, figure_bytes, figure_style, write_page


@dataclass(frozen=True)
class Findings:
    """`tables` holds the output tables by name; those about digits are absent if none was found."""

    sources: list[str]
    total: int
    digit_class: str
    long_numeral: int
    association: np.ndarray
    tree: np.ndarray
    term_vectors: np.ndarray
    tables: dict[str, pd.DataFrame]
    warnings: list[str]


def write_numerals_page(path: Path, found: Findings) -> None:
    tables, digit = found.tables, found.digit_class
    characters, terms, classes = tables["characters"], tables["terms"], tables["classes"]
    names = list(characters["character"])
    digits = set(characters["character"][characters["class"] == digit])
    vectors = np.vstack([np.hstack([found.association.T, found.association]), found.term_vectors])
    marked = digits | set(terms["term"][terms["kind"] == "digits"])
    with figure_style():
        figures = {
            "matrix": draw.matrix_figure(found.association, names, digits),
            "tree": draw.tree_figure(found.tree, names, list(characters["class"])),
            "classes": draw.class_figure(classes, digit),
            "terms": draw.terms_figure(vectors, [*names, *terms["term"]], names, marked),
        }
        if digits:
            figures["benford"] = draw.benford_figure(
                tables["digits"], tables["composition"], found.long_numeral
            )
        uris = {name: data_uri(figure_bytes(figure)) for name, figure in figures.items()}

    own = classes[classes["first"] == classes["next"]].set_index("first")["npmi"]
    near_digits = (terms["nearest_class"] == digit).groupby(terms["kind"]).agg(["sum", "size"])
    write_page(
        path,
        "numerals_report.html",
        title="Digits and numerals",
        found=found,
        figures=uris,
        coverage=characters["count"].sum() / found.total,
        classes=[
            {"class": name, "members": " ".join(members), "association with itself": own[name]}
            for name, members in characters.groupby("class")["character"]
        ],
        near_digits=near_digits.to_dict("index"),
        digits=tables["digits"].to_dict("records") if digits else [],
        scores=tables["order"].dropna().to_dict("records") if digits else [],
    )
