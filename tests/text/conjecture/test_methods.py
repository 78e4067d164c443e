from mathsnlp_bids.text.conjecture.analogy import Analogy
from mathsnlp_bids.text.conjecture.formulas import notions
from mathsnlp_bids.text.conjecture.patterns import identity, pattern
from mathsnlp_bids.text.conjecture.proposals import propose
from mathsnlp_bids.text.conjecture.sequence import Translator, pattern_pairs
from tests.text.conjecture.samples import formula, library

LAWS = [
    "! [X, Y] : {big}(X, Y) = {big}(Y, X)",
    "! [X, Y] : {below}(X, {big}(X, Y))",
    "! [X, Y] : {below}({small}(X, Y), X)",
    "! [X] : {small}(X, {least}) = {least}",
    "! [X] : {big}(X, {least}) = X",
    "! [X] : {below}({least}, X)",
]
ONLY_FOR_SETS = "! [X, Y] : ({small}(X, Y) = X => {below}({big}(X, Y), Y))"
SETS = {"big": "union", "small": "intersection", "below": "subset", "least": "empty"}
LATTICES = {"big": "join", "small": "meet", "below": "under", "least": "bottom"}
SOURCE, TARGET = (formula(ONLY_FOR_SETS.format(**names)) for names in (SETS, LATTICES))
TWINS = library(
    *(law.format(**names) for law in LAWS for names in (SETS, LATTICES)),
    ONLY_FOR_SETS.format(**SETS),
)


def test_the_best_analogue_that_shifts_every_notion_is_the_parallel_law():
    (analogues,) = Analogy(TWINS, seed=0).propose([SOURCE], 30)
    assert next(f for f in analogues if not set(notions(f)) & set(notions(SOURCE))) == TARGET
    assert {pattern(each).shape for each in analogues} == {pattern(SOURCE).shape}


def test_the_sequence_model_carries_over_a_law_that_no_pair_holds():
    pairs = pattern_pairs(TWINS, seed=0)
    assert len(pairs) == 2 * len(LAWS)
    assert all(target in TWINS and source != SOURCE for source, target in pairs)
    translator = Translator(TWINS, pairs, seed=0)
    learnt = translator.propose([source for source, _ in pairs], 5)
    right = [row.count(target) for row, (_, target) in zip(learnt, pairs, strict=True)]
    assert sum(right) > 0.9 * 5 * len(pairs)
    assert translator.propose([SOURCE], 50)[0].count(TARGET) > 25
    assert translator.propose([SOURCE], 5) == translator.propose([SOURCE], 5)


def test_ill_formed_known_and_repeated_outputs_are_dropped():
    class Repetitive:
        def propose(self, sources, n):
            known = formula("! [P, Q] : Q = join(Q, bottom)")
            return [[None, known, TARGET, TARGET] for _ in sources]

    found = propose(TWINS, {"repetitive": Repetitive()}, most=100, seed=0)
    assert [identity(each.formula) for each in found] == [identity(TARGET)]
