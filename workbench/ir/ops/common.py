"""Pieces that several rows share."""

CONVERSION = "$src attrs : type(src) -> type(result)"

#: From 3.9 on the pair is spelt as one `cachePolicy`, which `releases` translates.
CACHE = "cache:cache=none@3.4-3.8 cachePolicy?:any@3.9+"
CACHE_AND_EVICT = f"{CACHE} evict:evict=evict_normal@3.4-3.8"
CACHE_KEYWORD = "{ cacheModifier = $cache}"
CACHE_KEYWORDS = "{ cacheModifier = $cache| evictionPolicy = $evict}"
ORDERING = "sem:semantic scope:scope"
