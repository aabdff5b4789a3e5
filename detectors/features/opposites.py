"""Words that turn a claim around."""

from groundwire.detectors.text.terms import term

# They deny as "not" does.
DENIALS = frozenset(
    map(
        term,
        (
            "exclude except prohibit forbidden ban avoid refuse reject deny fail void ineligible unsuitable "
            "unsupported discontinued waive non"
        ).split(),
    )
)
_SIDES = (
    "before earlier prior ahead / after later following",
    "more over above higher greater exceed most maximum longer larger / "
    "less fewer under below lower least minimum shorter smaller",
    "increase rise rose grew grow gain up raise improve / "
    "decrease fall fell drop decline down cut reduce lose",
    "required mandatory compulsory must need / optional voluntary",
    "allow permit accept welcome approve / prohibit forbidden ban reject refuse decline deny",
    "include cover with / exclude without extra separately",
    "free complimentary / paid fee charge cost",
    "open / closed shut",
    "pass succeed success / fail failure",
    "win won beat victory / lose lost defeat loss",
    "start begin began first / end finish stop last",
    "enable active on / disable inactive off",
    "complete done finished delivered resolved / pending waiting outstanding delayed cancelled",
    "always all every / never none only some",
    "automatic automatically / manual manually",
    "cheap cheaper cheapest / expensive dearer pricier",
    "fast faster fastest quick / slow slower slowest",
    "hot warm / cold cool",
    "indoor inside internal domestic / outdoor outside external international",
    "positive normal safe / negative abnormal unsafe dangerous",
    "weekday / weekend",
    "daily / weekly / monthly / annual yearly",
    "morning / afternoon / evening night",
    "north / south / east / west",
    "left / right",
    "front / rear back",
    "top upper / bottom lower",
    "buy bought purchase / sell sold",
    "red / green / blue / yellow / white / black / amber orange / grey gray",
)


def _opposites() -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for line in _SIDES:
        sides = [frozenset(map(term, side.split())) for side in line.split("/")]
        for side in sides:
            for stem in side:
                found[stem] = found.get(stem, frozenset()).union(*sides) - side
    return found


OPPOSITES = _opposites()
