import pytest
from matplotlib.figure import Figure

from capsules_np.plots.names import class_names


@pytest.mark.parametrize(
    "classes",
    [
        list("零一二三四五六七八九伊"),
        list("कखगघかきカキ가나"),
        [f"Tomato___leaf_with_fault_{k}" for k in range(12)],
        [f"{a}_with_a_long_{b}_and_a_long_end" for a in ("cat", "dog") for b in ("tail", "ear")],
        ["a" * 30 + c + "a" * 30 for c in "xy"],
        ["$\\x$", "a\tb", "a\nb", "", "Tomato", "Tomato with a long name"],
    ],
)
@pytest.mark.filterwarnings("ignore:Glyph .* missing")
def test_classes_can_be_told_apart_in_a_font_that_has_only_ascii(classes, tmp_path):
    names, figure = class_names(classes, 14), Figure((2, 1))
    assert len({name.encode("ascii", "replace") for name in names}) == len(classes)
    assert max(map(len, names)) <= 18
    figure.text(0, 0, " ".join(names))
    figure.savefig(tmp_path / "names.png")


def test_what_differs_is_what_is_kept():
    assert class_names(["Tomato___Early_blight", "Tomato___Late_blight"], 14) == (
        "…Early_…",
        "…Late_…",
    )
    assert class_names(["é", "b"], 14) == ("é #1", "b")
