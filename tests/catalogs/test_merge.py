"""Merging of duplicate catalog entries."""

import polars as pl
from factories import make_galaxy

from hostcast.catalogs.merge import join_duplicates, merge_catalogs


def make_catalog(**east_arcsec_by_id):
    galaxies = [make_galaxy(name, east_arcsec, 0, 18.0, 1.0) for name, east_arcsec in east_arcsec_by_id.items()]
    return pl.DataFrame(galaxies).with_columns(catalog=pl.lit("test"))


def test_later_entry_does_not_merge_two_earlier_galaxies():
    merged = merge_catalogs([make_catalog(west=0, east=3), make_catalog(between=1.5)])
    assert merged["id"].to_list() == ["west", "east"]


def test_chain_of_duplicates_merges_into_first_entry():
    assert join_duplicates(make_catalog(first=0, second=1.5, third=3), 2.0)["id"].to_list() == ["first"]
