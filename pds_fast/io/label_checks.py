"""Detects labels that are probably typing errors or missing values rather than classes."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

from pds_fast.exceptions import MessageParts, Option, OptionError, warn_user
from pds_fast.io.text_values import is_placeholder, parse_label

MAX_MISTYPED_ROWS = 10
RARE_FRACTION = 0.02
"""Labels outside the two largest classes are suspect if they total at most this fraction."""
_SENTINEL = re.compile(r"(-9+|99+)(\.0*)?")


def check_labels(
    row_counts: Mapping[str, int], target: str, locate: Callable[[str], str], *, strict: bool
) -> None:
    """Warn about a suspect label. With `strict`, a token that cannot be a class is a ValueError.

    `row_counts` is keyed by the text of each label, and `locate` returns a label's first location.
    """
    class_counts, texts = Counter[str | float](), dict[str | float, str]()
    for text, row_count in row_counts.items():
        class_counts[label := parse_label(text)] += row_count
        texts.setdefault(label, text)
    if len(texts) < 3:
        return

    def describe_label(text: str, reason: str) -> MessageParts:
        message = f"column {target!r} {reason} {text!r} {locate(text)}. Correct it, name it in the "
        alternative = " option or, if it is a class, name the column in the "
        return message, Option("missing"), alternative, Option("categorical"), " option"

    words = [label for label in texts if isinstance(label, str)]
    if strict and len(words) == 1:
        raise OptionError(*describe_label(words[0], "holds numbers, but also"))
    tokens = [text for text in texts.values() if is_placeholder(text) or _SENTINEL.fullmatch(text)]
    if len(texts) - len(tokens) == 2:
        message = describe_label(tokens[0], "has two classes, but also")
        # A frequent word, such as "None", can be a real class.
        frequent_count = max(MAX_MISTYPED_ROWS, class_counts.total() / 10)
        is_plausible = tokens[0].isalpha() and row_counts[tokens[0]] > frequent_count
        if strict and not is_plausible:
            raise OptionError(*message)
        warn_user(*message)
        return

    ranked, total_count = class_counts.most_common(), class_counts.total()
    rare_limit = max(1, RARE_FRACTION * total_count)
    rare_count = total_count - ranked[0][1] - ranked[1][1]
    suspects = [text for text in tokens if is_placeholder(text) and row_counts[text] <= rare_limit]
    is_nearly_binary = rare_count <= rare_limit and rare_count < ranked[1][1]
    if is_nearly_binary and ranked[-1][1] <= MAX_MISTYPED_ROWS:
        suspects.append(texts[ranked[-1][0]])
    if not words:
        label_sum = sum(float(label) * count for label, count in ranked)
        largest = max(map(float, texts))
        if class_counts[largest] == 1 and label_sum == 2 * largest:  # It is from a totals row.
            suspects.append(texts[largest])
    if suspects:
        count = class_counts[parse_label(suspects[0])]
        reason = f"has a class in only {count:,} of {total_count:,} rows:"
        warn_user(*describe_label(suspects[0], reason))
