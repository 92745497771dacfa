"""What a column's name suggests. Only English words are known; the values decide the rest."""

import re
from typing import Literal


def word_set(text: str) -> set[str]:
    return set(text.split())


# What has ids. Such a name alone may as well hold a quantity, as `city` may its size.
_THINGS = word_set("""
    account ad advertiser agent app article author brand campaign card category channel city class
    client cluster company country county creative customer department dept device district domain
    driver employee family firm genre group history host hotel invoice item manager member merchant
    movie order page placement product publisher query region role row school segment seller session
    shop site song source state station store supplier tag team ticket topic type user vendor video
    zone
""")
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "sku", "zipcode", "postcode", "plz", "fips"}
_ID_WORDS |= {f"{thing}id" for thing in _THINGS}
_LAST_ID_WORDS = {"key", "code", "codes", "phone", "zip", "indices", "token"}
_NUMBERING_WORDS = {"no", "nr", "nbr", "num", "number", "idx", "index"}
_COUNTING_WORDS = {"n", "num", "count", "counts", "cnt", "total", "sum", "len", "length"}
_TIME_WORDS = word_set("""
    at birth birthday born created date datetime day dob dt epoch hour modified month period stamp
    time timestamp ts unix unixtime updated when
""")
_QUANTITY_WORDS = _COUNTING_WORDS | word_set("""
    age amount amt area average avg balance cost day days depth distance dose duration education
    experience fee gain height hour hours income limit loss max mean median min minute minutes month
    months pct percent population price qty quantity rank rate rating ratio revenue salary sales
    score second seconds sf size spend sqft temperature tenure time value volume week weekday weeks
    weight width year years yr
""")
# What is ranked, under its many names, and for whom.
_CANDIDATES = word_set("""
    ad article book candidate content doc document film game item job listing movie offer post
    product recipe show sku song target track video
""")
_OWNERS = word_set("account client customer member session uid user visitor")
_HISTORY_WORDS = word_set("""
    bought click clicked hist history last liked past played prev previous purchase
    purchased recent seen seq sequence view viewed visited watched
""")
_INDIVIDUALS = word_set("""
    case child household individual name participant patient person respondent speaker student
    subject
""")
_EVENTS = word_set("""
    action booking click departure event flight impression invoice log observation order payment
    pickup purchase request sale session sold transaction trip txn visit
""")
# The times of a person or a thing, and of what is yet to come.
_NO_EVENT = re.compile(
    r"birth|expir|regist|enrol|sign ?(ed )?up|\b(join|releas|launch|install|activat|renew|hire)"
    r"|\b(born|dob|since|exp|due|until|valid|deadline|maturity|first|last|prev|previous|next|built"
    r"|founded|opened|updated|modified|death)\b"
)
_POSITION_WORDS = word_set("idx index pos position rank slot")
_ROW_NUMBER = re.compile(r"(?i)unnamed: \d+|index|idx|row ?[_.]?(num(ber)?|names)?|no\.?|#")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def is_id_name(name: str) -> bool:
    """user_id, userId, ZIP and item_id_list, but not paid, valid or user_id_count."""
    words = _words(name)
    if words[-1] in _QUANTITY_WORDS or (words[0] in _COUNTING_WORDS and words[-1] != "id"):
        return False
    return words[-1] in _LAST_ID_WORDS or not _ID_WORDS.isdisjoint(words)


def is_thing_name(name: str) -> bool:
    """shop, store_nbr and childid, but not orders_per_shop."""
    words = _words(name)
    words = words[:-1] if len(words) > 1 and words[-1] in _NUMBERING_WORDS else words
    others = {"per", "by", "to", "from", "in", "at", "of", *_QUANTITY_WORDS}
    is_joined_id = re.fullmatch(r".{3,}([^aoulrpbcm]id|[a-z]code|fips)", words[-1])
    return bool(words[-1] in _THINGS or is_joined_id) and others.isdisjoint(words)


def is_quantity_name(name: str) -> bool:
    words = {form for word in _words(name) for form in (word, word.removesuffix("s"))}
    return not (_QUANTITY_WORDS.isdisjoint(words) or is_id_name(name) or is_thing_name(name))


def is_plural(name: str) -> bool:
    """One number under a name such as clicks or bedrooms is a count."""
    return bool(re.fullmatch("[a-z]{2,}[^siuac]s|children", _words(name)[-1]))


def is_time_name(name: str) -> bool:
    words = _words(name)
    is_joined = words[-1].endswith(("date", "time")) or bool(re.search("(?i)yymm", name))
    return not is_id_name(name) and (is_joined or not _TIME_WORDS.isdisjoint(words))


def is_duration_name(name: str) -> bool:
    """response_time and sales_per_day, but not order_date or day."""
    return is_quantity_name(name) and len(_words(name)) > 1 and "date" not in name.lower()


def time_role(name: str) -> Literal["event", "time"] | None:
    """order_date is an event's time, and policy_start_date may be one. birth_date is none."""
    words = _words(name.rpartition("/")[2])
    if _NO_EVENT.search(" ".join(words)):
        return None
    if not _EVENTS.isdisjoint(words) or _TIME_WORDS.issuperset(words):
        return "event" if is_time_name(name) else None
    is_time = is_time_name(name) or "day" in words[-1]
    return "time" if is_time and _OWNERS.isdisjoint(words) else None


def is_entity_name(name: str) -> bool:
    return is_id_name(name) or _words(name)[-1] in _INDIVIDUALS | _OWNERS


def is_history_name(name: str) -> bool:
    return not _HISTORY_WORDS.isdisjoint(_singulars(name))


def without_period(name: str) -> str:
    """items_last_week holds items, and no weeks."""
    return re.sub(r"(?i)(?<=last|past)[\W_\d]*(hour|day|week|month|year)s?", "", name)


def is_position_name(name: str) -> bool:
    return _words(name)[-1] in _POSITION_WORDS


def relation(items: str, ids: str) -> Literal["same", "different", "unknown"]:
    """Whether a list is named after the same thing as an id column: hist_cats and category_id."""
    # The user in user_history says whose list it is, and not what it holds.
    held, named = _subject(items, _OWNERS), _subject(ids, set())
    shorter, longer = sorted([held, named], key=len)
    if shorter and (held == named or (len(shorter) > 2 and longer.startswith(shorter))):
        return "same"
    if not held and named == "item" and is_history_name(items):
        return "same"
    is_known = {held, named} <= _THINGS or named in _OWNERS
    return "different" if is_known else "unknown"


def _subject(name: str, ignored: set[str]) -> str:
    """The last word that says what a column holds."""
    vague = {"id", "key", "code", "list", "of", *_NUMBERING_WORDS, *_HISTORY_WORDS, *ignored}
    words = [stem if (stem := w.removesuffix("id")) in _THINGS else w for w in _singulars(name)]
    subject = next((word for word in reversed(words) if word not in vague), "")
    return "item" if subject in _CANDIDATES else subject


def _singulars(name: str) -> list[str]:
    return [re.sub("(?<=[^s])s$", "", re.sub("(?<=r)ies$", "y", word)) for word in _words(name)]


def is_row_number_name(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(name))


def is_index_name(name: str) -> bool:
    """As pandas names an index that has no name, in Parquet and when it reads its own CSV file."""
    return bool(re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)*", name))
