"""Turns the site patterns under `attention`, `repvgg` and `tied` into choices."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from nasyolo.families.layout import ATTENTION_SITES, REPVGG_SITES, sites_of
from nasyolo.families.shape import Levels
from nasyolo.space.choices import SiteChoice
from nasyolo.utils.errors import suggest
from nasyolo.utils.grouping import grouped
from nasyolo.utils.yaml_nodes import YamlNode

Kind = Literal["attention", "repvgg"]
SITES: dict[Kind, tuple[str, ...]] = {"attention": ATTENTION_SITES, "repvgg": REPVGG_SITES}
# The options that each pattern of sites offers.
Rules = dict[YamlNode, tuple[Any, ...]]


def sites_at(kind: Kind, levels: Sequence[Levels]) -> list[str]:
    return [site for site in SITES[kind] if any(site in sites_of(option) for option in levels)]


def matching_sites(pattern: YamlNode, sites: Sequence[str]) -> list[str]:
    segments = pattern.text.lower().split(".")
    expression = r"\.".join(".+" if segment == "*" else re.escape(segment) for segment in segments)
    return [site for site in sites if re.fullmatch(expression, site)]


def require_match(pattern: YamlNode, kind: Kind, levels: Sequence[Levels]) -> None:
    if matching_sites(pattern, sites := sites_at(kind, levels)):
        return
    if matching_sites(pattern, SITES[kind]):
        given = " or ".join(dict.fromkeys(map(str, levels)))
        pattern.fail(f"'{pattern.text}' matches no site of a network with levels {given}. Change it, or `levels`.")
    wildcards = dict.fromkeys(f"{site.rpartition('.')[0]}.*" for site in sites)
    pattern.fail(f"'{pattern.text}' matches no site. {suggest(pattern.text.lower(), [*sites, *wildcards])}")


def match_sites(patterns: Iterable[YamlNode], sites: Sequence[str]) -> dict[str, YamlNode]:
    """Return the pattern that matches each site. Two patterns for one site are an error."""
    claimed: dict[str, YamlNode] = {}
    for pattern in patterns:
        for site in matching_sites(pattern, sites):
            if site in claimed:
                pattern.fail(f"'{pattern.text}' and '{claimed[site].text}' both claim {site}. Narrow one of them.")
            claimed[site] = pattern
    return claimed


def site_choices(kind: Kind, rules: Rules, ties: Mapping[str, YamlNode], levels: Sequence[Levels]) -> list[SiteChoice]:
    claimed = match_sites(rules, sites_at(kind, levels))
    groups = grouped((ties[site].text if site in ties else site, site) for site in SITES[kind] if site in claimed)
    choices = []
    for name, (first, *others) in groups.items():
        options = rules[claimed[first]]
        for site in others:
            if set(rules[claimed[site]]) != set(options):
                ties[site].fail(f"'{name}' ties {first} to {site}, but their options differ. Give them the same list.")
        choices.append(SiteChoice(kind, name, (first, *others), options))
    return choices
