"""The sizes past which input is refused. docs/files.md repeats them."""

MAX_LINE_CHARACTERS = 1 << 24
MAX_COLUMNS = 100_000
MAX_TITLE_ROWS = 50
MAX_ID_BYTES = 4096
MAX_DISTINCT_IDS = 2**31 - 1  # Codes are int32. Row counts and offsets are int64.
MAX_SESSION_CLICKS = 1_000_000
MAX_LACKING_SHARE = 0.2  # of the rows that lack an id or a time, and are left out
MAX_FEATURE_MAGNITUDE = 3e38  # Models compute in float32.
