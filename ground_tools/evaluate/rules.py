"""The published optical rules, under their public name. Training and the data sets use them too, from `science`."""

from ground_tools.science.optical_rules import (
    CONTEXT_REACH,
    FIRE_RULES,
    MARGIN_LINES,
    NBR_BURNT,
    Rule,
    Values,
    agreement,
    by_strips,
    grow,
    kumar_roy,
    murphy,
    nbr,
    nbr_scar,
    schroeder,
    vote,
)

__all__ = [
    "CONTEXT_REACH",
    "FIRE_RULES",
    "MARGIN_LINES",
    "NBR_BURNT",
    "Rule",
    "Values",
    "agreement",
    "by_strips",
    "grow",
    "kumar_roy",
    "murphy",
    "nbr",
    "nbr_scar",
    "schroeder",
    "vote",
]
