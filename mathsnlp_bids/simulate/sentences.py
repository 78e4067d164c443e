"""The 90 French statements of the simulated study.

They were written for this project by a language model, and their truth values are model-labelled.
"""

import pandas as pd

NON_MATHS = "nonmaths"

_STATEMENTS = {
    ("analysis", "true"): (
        "Toute suite réelle croissante et majorée admet une limite finie.",
        "La dérivée d'une fonction paire dérivable est une fonction impaire.",
        "Une fonction réelle continue sur un segment y atteint son maximum.",
        "La série des inverses des carrés des entiers non nuls converge.",
        "Toute fonction continue sur un intervalle y possède une primitive.",
        "Une limite uniforme de fonctions continues est encore continue.",
    ),
    ("analysis", "false"): (
        "Toute suite réelle bornée converge vers une limite finie.",
        "Une fonction continue en un point est toujours dérivable en ce point.",
        "Une série converge dès que son terme général tend vers zéro.",
        "Le produit de deux fonctions convexes est toujours une fonction convexe.",
        "Le logarithme tend vers une limite finie en plus l'infini.",
        "Toute fonction d'intégrale nulle sur un segment est identiquement nulle.",
    ),
    ("analysis", "meaningless"): (
        "La primitive d'un intervalle monotone diverge vers sa tangente paire.",
        "Toute limite dérivable majore le reste de son infini périodique.",
        "Un maximum uniforme intègre les suites de sa borne impaire.",
        "Le logarithme d'une convergence est croissant par segments nuls.",
        "Chaque dérivée alternée prolonge la somme de son asymptote entière.",
        "Une intégrale extraite oscille sous le rayon de sa continuité.",
    ),
    ("algebra", "true"): (
        "Tout groupe fini dont l'ordre est un nombre premier est cyclique.",
        "Une matrice réelle carrée de déterminant non nul est inversible.",
        "Tout polynôme réel de degré impair possède une racine réelle.",
        "Le noyau d'une application linéaire est un sous-espace vectoriel.",
        "Deux matrices semblables ont la même trace et le même rang.",
        "Dans un corps, tout élément non nul possède un inverse.",
    ),
    ("algebra", "false"): (
        "Le produit de deux matrices carrées ne dépend jamais de leur ordre.",
        "Tout groupe fini qui compte six éléments est commutatif.",
        "L'anneau des entiers modulo quatre est un corps.",
        "Le déterminant d'une somme de matrices est la somme des déterminants.",
        "Tout polynôme réel de degré deux possède une racine rationnelle.",
        "Toute famille génératrice d'un espace vectoriel est une famille libre.",
    ),
    ("algebra", "meaningless"): (
        "Le noyau d'un degré commutatif divise la trace de ses anneaux.",
        "Toute racine transposée engendre un rang de coefficient distingué.",
        "Un déterminant cyclique factorise la base de son quotient libre.",
        "L'idéal d'une dimension inversible permute ses scalaires propres.",
        "Chaque polynôme abélien diagonalise l'ordre de sa colonne neutre.",
        "Le corps d'un vecteur premier est associatif modulo sa matrice.",
    ),
    ("topology", "true"): (
        "L'image d'un espace connexe par une application continue est connexe.",
        "Une réunion quelconque de parties ouvertes est une partie ouverte.",
        "Tout espace métrique compact est un espace complet.",
        "Les nombres rationnels sont denses dans la droite réelle.",
        "Une partie fermée d'un espace compact est elle-même compacte.",
        "Un espace connexe par arcs est toujours un espace connexe.",
    ),
    ("topology", "false"): (
        "Une intersection infinie de parties ouvertes est toujours ouverte.",
        "La sphère et le tore sont deux surfaces homéomorphes.",
        "Toute partie bornée de la droite réelle est compacte.",
        "La réunion de deux parties connexes est toujours connexe.",
        "Une partie d'un espace métrique est forcément ouverte ou fermée.",
        "Le plan privé d'un point est un espace simplement connexe.",
    ),
    ("topology", "meaningless"): (
        "L'adhérence d'une homotopie séparée recouvre sa distance discrète.",
        "Tout voisinage orientable complète la frontière de ses densités.",
        "Un homéomorphisme vide est connexe au bord de sa compacité.",
        "La boule d'un recouvrement isolé contracte son intérieur par lacets.",
        "Chaque métrique adhérente sépare le genre de ses ouverts locaux.",
        "Le revêtement d'une densité fermée est homotope à sa connexité.",
    ),
    ("geometry", "true"): (
        "Les trois médianes d'un triangle se coupent en un même point.",
        "Les diagonales d'un losange sont toujours perpendiculaires.",
        "Par trois points non alignés passe un cercle et un seul.",
        "Un cube possède six faces, huit sommets et douze arêtes.",
        "On peut paver le plan avec des hexagones réguliers identiques.",
        "Une rotation du plan conserve les longueurs et les angles.",
    ),
    ("geometry", "false"): (
        "Un triangle du plan euclidien peut avoir deux angles droits.",
        "Doubler le rayon d'un disque revient à doubler son aire.",
        "Dans l'espace, deux droites non parallèles se coupent toujours.",
        "Les diagonales d'un parallélogramme ont toujours la même longueur.",
        "Un tétraèdre régulier possède cinq faces et huit arêtes.",
        "Les quatre sommets de tout quadrilatère sont sur un même cercle.",
    ),
    ("geometry", "meaningless"): (
        "L'hypoténuse d'un cercle isocèle est parallèle à son volume.",
        "Tout angle équilatéral translate le périmètre de sa bissectrice.",
        "Le diamètre d'une symétrie aiguë pave les foyers de son sommet.",
        "Une aire perpendiculaire inscrit la médiane de ses rotations.",
        "Chaque point trapézoïdal est sécant à la hauteur de sa parabole.",
        "La diagonale d'un rayon obtus circonscrit son milieu conique.",
    ),
    (NON_MATHS, "true"): (
        "La Loire traverse Orléans avant de se jeter dans l'Atlantique.",
        "Victor Hugo a vécu plusieurs années en exil à Guernesey.",
        "Les baleines remontent à la surface de la mer pour respirer.",
        "Le roquefort est un fromage fabriqué avec du lait de brebis.",
        "La prise de la Bastille a eu lieu sous le règne de Louis seize.",
        "Le violoncelle se joue le plus souvent assis, avec un archet.",
    ),
    (NON_MATHS, "false"): (
        "La ville de Lisbonne est bâtie au bord de la mer Baltique.",
        "Molière a écrit ses comédies pour la cour de Napoléon.",
        "Les manchots empereurs font leur nid dans les arbres du Sahara.",
        "Le cidre normand est obtenu en faisant fermenter du raisin.",
        "Claude Monet a peint la Joconde dans son jardin de Giverny.",
        "Le trombone est un instrument à cordes de la famille du violon.",
    ),
    (NON_MATHS, "meaningless"): (
        "Le fleuve d'une comédie salée gouverne les plumes de son siècle.",
        "Toute cathédrale liquide récolte le sommeil de ses provinces.",
        "Un fromage impérial traduit la banquise sous ses opéras tièdes.",
        "La moisson d'un violon nocturne épouse le climat des romans.",
        "Chaque volcan parlementaire tricote la saveur de son exil.",
        "Le portrait d'une marée gothique fermente entre ses dynasties.",
    ),
}


def sentence_table() -> pd.DataFrame:
    """One row a statement: stimulus_id, text, category, domain, truth."""
    return pd.DataFrame(
        {
            "stimulus_id": f"{category}_{truth}_{number}",
            "text": text,
            "category": category,
            "domain": "nonmaths" if category == NON_MATHS else "maths",
            "truth": truth,
        }
        for (category, truth), texts in _STATEMENTS.items()
        for number, text in enumerate(texts, start=1)
    )
