"""Words that say what a value is, as in `Teacher,Mrs Green`, and are seldom values themselves."""

import re

_OF_PLACES_AND_QUERIES = """
    lat latitude lon longitude elevation altitude station site device model serial version operator rows records
    samples points channels interval rate frequency gain offset date year created start end number count source author
    by title report account file unit units description note notes comment comments dataset company department project
    period currency status filter filters from to
"""
_OF_OTHER_THINGS = """
    name id code type category class group level reference ref label subject topic language format mode method
    time timezone duration day week month quarter term terms season session trial run batch lot step
    address city town country region state county district location place room branch store office organisation
    organization institution school course team owner user contact email phone manager teacher instructor researcher
    analyst technician inspector supervisor employee customer client supplier vendor patient participant age sex gender
    bank iban balance total amount price cost sales revenue profit budget tax interest principal invoice order quantity
    symbol ticker exchange sector product item value score indicator variable measure scenario responses completed
    experiment test sample specimen material medium organism protocol instrument sensor channel software application
    temperature pressure humidity volume mass weight height width length depth thickness diameter area size speed
    voltage wavelength resolution range scale months days years
    firma kunde konto datum zeitraum abteilung bearbeiter ort projekt einheit quelle saldo
    nom société ville pays compte période responsable projet unité solde
    nombre empresa cliente cuenta fecha periodo ciudad país moneda unidad fuente
"""


def _any_of(words: str) -> re.Pattern[str]:
    """Or a unit in brackets."""
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(words.split())})(?![^\W_])|\(", re.IGNORECASE)


describes_place_or_query = _any_of(_OF_PLACES_AND_QUERIES).search
is_caption = _any_of(_OF_PLACES_AND_QUERIES + _OF_OTHER_THINGS).search
