"""From a dump of synthetic French pages to the maps of both of Debray's models."""

import random
import shutil

import nibabel
import numpy as np

from mathsnlp_bids.cli import app, companion
from mathsnlp_bids.dataset.rois import MATHS_REGIONS
from mathsnlp_bids.simulate.sentences import sentence_table
from mathsnlp_bids.simulate.study import simulate_study
from mathsnlp_bids.tables import read_table, write_table
from tests.text.models import tiny_causal
from tests.text.wiki import page, write_zim

PORTALS = {"maths": "Portail des mathématiques", "nonmaths": "Portail de la France"}


def mathsnlp(line):
    assert companion.main(line.split()) == 0


def test_from_a_dump_to_both_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sentences, chance, pages = sentence_table(), random.Random(0), {}
    for domain, own in sentences.groupby("domain"):
        for number in range(60):
            prose = " ".join(chance.sample(list(own["text"]), 10))
            pages[f"{domain}_{number}"] = page(f"<p>{prose}</p>", PORTALS[domain])
    write_zim(tmp_path / "wiki.zim", pages)
    write_table(tmp_path / "sentences.tsv", sentences)
    tiny_causal(tmp_path / "model", context=128)

    mathsnlp("corpus wiki.zim -o corpus --lemmatiser lookup")
    mathsnlp("glove corpus/maths.txt -o maths.txt --min-count 1")
    mathsnlp("glove corpus/nonmaths.txt -o nonmaths.txt --min-count 1")
    mathsnlp("glove corpus/maths.txt corpus/nonmaths.txt -o both.txt --min-count 1")
    mathsnlp(
        "features sentences.tsv --glove both.txt --glove maths=maths.txt "
        "--glove nonmaths=nonmaths.txt --lm model -o out/x_features.tsv"
    )
    features = read_table(tmp_path / "out" / "x_features.tsv").typed()
    assert (features["glove_coverage"] == 1).all()

    study = tmp_path / "study"
    simulate_study(study, participants=1, runs=6, voxel_size=16, seed=0, features=features)
    # The app reads the very files that `features` wrote, side tables and all.
    shutil.rmtree(study / "derivatives" / "stimulus-features")
    shutil.copytree("out", study / "derivatives" / "stimulus-features")
    assert (
        app.main(["study", "maps", "participant", "--model", "split", "global", "--nprocs", "1"])
        == 0
    )

    def map_of(model, contrast, statistic):
        pattern = f"sub-01/func/*model-{model}_contrast-{contrast}_stat-{statistic}_statmap.nii.gz"
        (path,) = (tmp_path / "maps").glob(pattern)
        return nibabel.load(path)

    def in_maths_regions(image):
        """The value in the voxel nearest to each region's centre."""
        centres = list(MATHS_REGIONS.values())
        voxels = nibabel.affines.apply_affine(np.linalg.inv(image.affine), centres)
        return image.get_fdata()[tuple(voxels.round().astype(int).T)]

    for contrast in ("mathsPc1", "nonmathsPc3"):
        assert np.nanstd(map_of("split", contrast, "z").get_fdata()) > 0
    # A response to maths is planted. `split` finds it by the sentences' labels; `global` has no
    # such labels, and must find it through the embeddings. By chance the mean z is 0 ± 0.3.
    assert np.nanmean(in_maths_regions(map_of("split", "mathsNetwork", "z"))) > 2
    assert np.nanmean(in_maths_regions(map_of("global", "anyPc", "z"))) > 1
