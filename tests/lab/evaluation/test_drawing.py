import matplotlib

from plmsearch_lab.evaluation.drawing import Plot, panels, render


def test_the_style_holds_only_while_plots_are_rendered():
    def plots():
        figure, (axis,) = panels([r"$\not a formula$"], "x")
        assert not axis.spines["top"].get_visible()
        yield Plot("caption", figure)

    ((caption, svg),) = render(plots())
    assert caption == "caption"
    assert b"<svg" in svg
    assert matplotlib.rcParams["axes.spines.top"]
    assert matplotlib.rcParams["text.parse_math"]
