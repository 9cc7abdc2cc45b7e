"""Giving TPC-H's queries other values for their substitution parameters."""

import re

_NATIONS = {
    "AFRICA": ("ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"),
    "AMERICA": ("ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"),
    "ASIA": ("INDIA", "INDONESIA", "JAPAN", "CHINA", "VIETNAM"),
    "EUROPE": ("FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"),
    "MIDDLE EAST": ("EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"),
}
REGIONS = tuple(_NATIONS)
_ALL_NATIONS = tuple(nation for nations in _NATIONS.values() for nation in nations)
_SEGMENTS = ("AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD")
_MODES = ("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB")
_COLOURS = ("almond", "azure", "coral", "forest", "green", "ivory", "khaki", "lemon", "navy", "plum", "wheat")
_TYPE = (
    ("STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"),
    ("ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"),
    ("TIN", "NICKEL", "BRASS", "STEEL", "COPPER"),
)
_CONTAINER = (
    ("SM", "LG", "MED", "JUMBO", "WRAP"),
    ("CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"),
)


def at_scale(name, sql, scale):
    """The specification divides query 11's fraction by the scale factor; without that it finds no rows."""
    return sql.replace("0.0001000000", f"{0.0001 / scale:.10f}") if name == "q11" else sql


def substitute(name, sql, rng, scale=1):
    """The query, whose text holds the validation values, with random ones from the same ranges."""
    changes = _changes(int(name.lstrip("q")), rng)
    if missing := [old for old in changes if old not in sql]:
        raise ValueError(f"{name} does not hold the validation values {missing}")
    pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return at_scale(name, re.sub(pattern, lambda match: str(changes[match[0]]), sql), scale)


def _changes(number, rng):
    def words(lists):
        return " ".join(map(rng.choice, lists))

    def brand():
        return f"Brand#{rng.randint(1, 5)}{rng.randint(1, 5)}"

    def period(start, end, months, step=1, first=0, last=57):
        """`first` and `last` are the earliest and latest start, in months from January 1993."""
        month = rng.randrange(first, last + 1, step)
        dates = (f"{1993 + m // 12}-{m % 12 + 1:02}-01" for m in (month, month + months))
        return dict(zip((start, end), dates, strict=True))

    def year():
        return period("1994-01-01", "1995-01-01", 12, step=12)

    match number:
        case 1:
            return {"1998-09-02": f"1998-{rng.randint(8, 9):02}-{rng.randint(3, 30):02}"}
        case 2:
            size = f"p_size = {rng.randint(1, 50)}"
            return {"p_size = 15": size, "BRASS": rng.choice(_TYPE[2]), "EUROPE": rng.choice(REGIONS)}
        case 3:
            return {"BUILDING": rng.choice(_SEGMENTS), "1995-03-15": f"1995-03-{rng.randint(1, 31):02}"}
        case 4:
            return period("1993-07-01", "1993-10-01", 3)
        case 5:
            return {"ASIA": rng.choice(REGIONS)} | year()
        case 6:
            discount = rng.randint(2, 9)
            around = {"0.05": f"0.{discount - 1:02}", "0.07": f"0.{discount + 1:02}"}
            return around | {"< 24": f"< {rng.randint(24, 25)}"} | year()
        case 7:
            return dict(zip(("FRANCE", "GERMANY"), rng.sample(_ALL_NATIONS, 2), strict=True))
        case 8:
            region = rng.choice(REGIONS)
            nation = rng.choice(_NATIONS[region])
            return {"AMERICA": region, "BRAZIL": nation, "ECONOMY ANODIZED STEEL": words(_TYPE)}
        case 9:
            return {"green": rng.choice(_COLOURS)}
        case 10:
            return period("1993-10-01", "1994-01-01", 3, first=1, last=24)
        case 11:
            return {"GERMANY": rng.choice(_ALL_NATIONS)}
        case 12:
            return dict(zip(("MAIL", "SHIP"), rng.sample(_MODES, 2), strict=True)) | year()
        case 13:
            return {
                "special": rng.choice(("special", "pending", "unusual", "express")),
                "requests": rng.choice(("packages", "requests", "accounts", "deposits")),
            }
        case 14:
            return period("1995-09-01", "1995-10-01", 1, last=59)
        case 15:
            return period("1996-01-01", "1996-04-01", 3)
        case 16:
            sizes = ", ".join(map(str, rng.sample(range(1, 51), 8)))
            return {
                "Brand#45": brand(),
                "MEDIUM POLISHED": words(_TYPE[:2]),
                "49, 14, 23, 45, 19, 3, 36, 9": sizes,
            }
        case 17:
            return {"Brand#23": brand(), "MED BOX": words(_CONTAINER)}
        case 18:
            return {"> 300": f"> {rng.randint(301, 315)}"}
        case 19:
            changes = {old: brand() for old in ("Brand#12", "Brand#23", "Brand#34")}
            for old in (1, 10, 20):
                new = rng.randint(old, old // 10 * 10 + 10)
                changes |= {f">= {old}": f">= {new}", f"<= {old} + 10": f"<= {new} + 10"}
            return changes
        case 20:
            return {"forest": rng.choice(_COLOURS), "CANADA": rng.choice(_ALL_NATIONS)} | year()
        case 21:
            return {"SAUDI ARABIA": rng.choice(_ALL_NATIONS)}
        case 22:
            codes = zip((13, 31, 23, 29, 30, 18, 17), rng.sample(range(10, 35), 7), strict=True)
            return {f"'{old}'": f"'{new}'" for old, new in codes}
    raise ValueError(f"TPC-H has no query {number}")
