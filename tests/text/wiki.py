"""A synthetic French Wikipedia, written as a ZIM file."""

import random

from libzim.writer import Creator, Hint, Item, StringProvider

THEMES = {
    "Portail de l’algèbre": "matrice groupe anneau polynôme déterminant vecteur noyau rang",
    "Portail de l'analyse": "fonction limite intégrale série suite norme borne primitive",
    "Portail de la cuisine": "fromage soupe gâteau farine tomate sauce marmite four",
    "Portail de la Bretagne": "rivière village falaise bateau plage église forêt port",
}
FRAMES = (
    "Chaque {} possède une {} et un {}.",
    "Les {}s de la {} dépendent du {}.",
    "On trouve un {} dans toute {} sans {}.",
)


def sentence(theme, chance):
    return chance.choice(FRAMES).format(*chance.sample(THEMES[theme].split(), 3))


def page(body, *portals, banner="bandeau-portail"):
    items = "".join(f'<li><span><a href="P">{portal}</a></span></li>' for portal in portals)
    footer = f'<ul id="{banner}" class="{banner}">{items}</ul>' if portals else ""
    return (
        '<!DOCTYPE html><html><head><meta charset="UTF-8"><title>Titre</title></head><body>'
        f'<div id="mw-content-text">{body}{footer}</div></body></html>'
    )


def themed_pages(count, sentences=12):
    """Pages by name, which take the four themes in turn: half of them are mathematical."""
    chance, pages = random.Random(0), {}
    for number in range(count):
        theme = list(THEMES)[number % len(THEMES)]
        prose = " ".join(sentence(theme, chance) for _ in range(sentences))
        pages[f"Page_{number:06}"] = page(f"<p>{prose}</p>", theme)
    return pages


class _Entry(Item):
    def __init__(self, path, content):
        super().__init__()
        self.path, self.content = path, content

    def get_path(self):
        return self.path

    def get_title(self):
        return self.path

    def get_mimetype(self):
        return "text/css" if self.path.endswith(".css") else "text/html"

    def get_contentprovider(self):
        return StringProvider(self.content)

    def get_hints(self):
        return {Hint.FRONT_ARTICLE: True}


def write_zim(path, pages, redirects=()):
    """`pages` is a dict of contents by name, or any iterable of such pairs."""
    with Creator(path).config_indexing(False, "fra").config_nbworkers(1) as creator:
        creator.add_metadata("Language", "fra")
        for name, content in pages.items() if isinstance(pages, dict) else pages:
            creator.add_item(_Entry(name, content))
        for name, target in redirects:
            creator.add_redirection(name, name, target, {})
    return path
