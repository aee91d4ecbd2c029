"""Assign roles to the columns of a table: from the user's choices, then its format, then the usual aliases."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.io.column_roles import GALAXIES, PHOTOMETRY, RA_HOURS_ALIASES, REDSHIFT_ROLES, TRANSIENTS, Vocabulary
from hostcast.io.table_formats import FORMATS, TableFormat, get_format

#: The column of each role, as a user gives it. An empty name leaves the role without a column.
type ColumnOverrides = frozendict[str, str]

NO_OVERRIDES: ColumnOverrides = frozendict()
#: Normalization would confuse these with ``sn``, ``de``, ``host_z`` and a band.
_SPECIAL_NAMES = frozendict({"s/n": "snr", "de-": "decsign", "_r": "vizierdistance"})
_DECORATION = re.compile(
    r"^[a-z]:|\s*[(\[]\s*(j?2000(\.0)?|(decimal )?deg(rees?)?|°|icrs|fk5|arcsec|mag|ab( ?mag)?|days?|d|utc?|km/s"
    r"|[±+]?[hd][hdms: .]{2,})\s*[)\]]",
    re.IGNORECASE,
)
_ERROR_WORD = re.compile(r"errors?|errs?|uncertainty|uncert|unc|sigma|sig|std")
_REDSHIFT_STEM = re.compile(
    r"(sn|host)?(z|redshift|photo?z|specz)(spec|phot|helio|cmb|host|best|lo|hi|up|low|high|plus|minus|p|m|\d)*"
)
_TIME_WITH_OFFSET = re.compile(r"[hbm]?jd(\d{5,8})")
_MIN_HOST_BAND_COUNT = 3
_INTEGER_PART_ALIASES = (*RA_HOURS_ALIASES, "ded", "decd", "decdeg")
_SEXAGESIMAL_PARTS = frozendict(ra=("ra_minutes", "ra_seconds"), dec=("dec_sign", "dec_minutes", "dec_seconds"))


def normalize_column_name(name: str) -> str:
    """Remove case and punctuation from a column name.

    Parameters
    ----------
    name : str
        Such as ``RA_deg``.

    Returns
    -------
    str
        Such as ``radeg``.
    """
    return re.sub(r"[\W_]", "", re.sub("[µμ]", "u", name.lower()))


def is_in_hours(name: str) -> bool:
    """Test whether the right ascension column ``name`` is named as decimal hours, as ``ra_hours`` is."""
    return normalize_column_name(name) in RA_HOURS_ALIASES


def index_columns(names: Iterable[str]) -> dict[str, list[str]]:
    """Group column names by alias.

    Parameters
    ----------
    names : iterable of str
        The table's columns.

    Returns
    -------
    dict
        Maps each normalized name to its columns. ``RA (deg)`` and Fink's ``i:ra`` are also listed under ``ra``,
        unless a column has that name itself. Of ``gmag`` and ``Gmag``, which are different bands, only the first is.
    """
    index: dict[str, list[str]] = {}
    undecorated: dict[str, list[str]] = {}
    for name in names:
        index.setdefault(_SPECIAL_NAMES.get(name.lower().strip()) or normalize_column_name(name), []).append(name)
        if (stem := _DECORATION.sub("", name)) != name:
            undecorated.setdefault(normalize_column_name(stem), [name])
    for alias, group in index.items():
        if len(group) > 1 and re.fullmatch(r"e?[grizy](mag)?(err)?", alias):
            index[alias] = [name for name in group if name.islower()] or group
        elif len(group) > 1:  # VizieR repeats a position in degrees, as _RAJ2000
            index[alias] = [name for name in group if name.startswith("_")] or group
    return undecorated | index


def count_known_columns(names: Iterable[str]) -> int:
    """Count the distinct aliases among ``names``, which are the cells of a possible header line."""
    return len(index_columns(name for name in names if not name[:1].isdigit()).keys() & _KNOWN_ALIASES)


_KNOWN_ALIASES = {"type", "magerr", "fluxerr"} | {
    alias
    for vocabulary in (TRANSIENTS, GALAXIES, PHOTOMETRY)
    for role_name, role in vocabulary.roles.items()
    for alias in f"{role.aliases} {role.ambiguous_aliases}".split()
    if role_name not in ("status", "is_bad", "detected", "mag_system")
}


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """The roles of a table's columns.

    Attributes
    ----------
    columns : frozendict
        Maps each role that the table has to its column.
    table_format : TableFormat or None
    unused_columns : frozendict
        Maps each column that looks relevant and has no role to its likeliest role, or to an empty string.
    inferred_columns : frozendict
        The entries of ``columns`` whose names are ambiguous, and which the other columns settled.
    error : str or None
        Why ``columns`` must not be used as it is.
    """

    columns: frozendict[str, str]
    table_format: TableFormat | None
    unused_columns: frozendict[str, str]
    inferred_columns: frozendict[str, str]
    error: str | None

    def require_columns(self) -> frozendict[str, str]:
        """Return ``columns``, or raise ``error`` as a ``HostcastError``."""
        if self.error:
            raise HostcastError(self.error)
        return self.columns


@lru_cache(maxsize=128)
def resolve_columns(
    names: tuple[str, ...],
    vocabulary: Vocabulary,
    overrides: ColumnOverrides = NO_OVERRIDES,
    format_name: str | None = None,
) -> Resolution:
    """Assign roles to a table's columns.

    Parameters
    ----------
    names : tuple of str
        The table's columns.
    vocabulary : Vocabulary
        The roles of this kind of table.
    overrides : frozendict
        The columns that the user chose, by role.
    format_name : str, optional
        Replaces the format that ``names`` match.

    Returns
    -------
    Resolution
        An ambiguity is recorded in its ``error``, and not raised.
    """
    resolver = _Resolver(names, vocabulary, format_name)
    resolver.apply_overrides(overrides)
    resolver.match_aliases()
    resolver.match_ambiguous_aliases()
    resolver.pair_errors()
    return Resolution(
        columns=frozendict(resolver.columns),
        table_format=resolver.table_format,
        unused_columns=frozendict(resolver.list_unused_columns()),
        inferred_columns=frozendict(resolver.inferred_columns),
        error=next(iter(resolver.errors), None),
    )


def find_columns(names: tuple[str, ...], *, galaxies: bool = False) -> dict[str, str]:
    """Resolve the columns of a table of transients or galaxies.

    Parameters
    ----------
    names : tuple of str
        The table's columns.
    galaxies : bool
        Whether the rows are galaxies.

    Returns
    -------
    dict
        Maps each role that the table has to its column.

    Raises
    ------
    HostcastError
        If a column is ambiguous.
    """
    return dict(resolve_columns(names, GALAXIES if galaxies else TRANSIENTS).require_columns())


def format_remedy(vocabulary: Vocabulary, role: str, name: str) -> str:
    """Format the instruction that assigns ``role`` of ``vocabulary`` to the column ``name``."""
    if vocabulary.option is None:
        return f"rename {name} to {role}"
    return f"{vocabulary.option} {f'{role}={name}' if name.isidentifier() or not name else repr(f'{role}={name}')}"


def format_unused_columns(unused_columns: Mapping[str, str], vocabulary: Vocabulary) -> str:
    """List ``Resolution.unused_columns``, with an example of how to assign a role of ``vocabulary``."""
    names = list(unused_columns)
    name = next((name for name in names if unused_columns[name]), names[0])
    remedy = format_remedy(vocabulary, unused_columns[name] or "ROLE", name)
    return f"{', '.join(names[:12])}{', …' * (len(names) > 12)}. To use one: {remedy}"


def find_time_offset(name: str) -> float:
    """Find the days that were subtracted from the time column ``name``, such as 2450000 for ``JD-2450000``."""
    match = re.fullmatch(r"[hbm]?jd[\W_]*(\d{5,7}(\.5)?)\W*", name.lower())
    return float(match[1]) if match else 0.0


class _Resolver:
    """The state of one call of ``resolve_columns``."""

    def __init__(self, names: tuple[str, ...], vocabulary: Vocabulary, format_name: str | None) -> None:
        self.names, self.vocabulary, self.index = names, vocabulary, index_columns(names)
        self.columns: dict[str, str] = {}
        self.inferred_columns: dict[str, str] = {}
        self.errors: list[str] = []
        self.settled_roles: set[str] = set()
        self.table_format = self._choose_format(format_name)
        ignored_aliases = self.table_format.ignored.split() if self.table_format else []
        self.excluded_names = {name for alias in ignored_aliases for name in self.index.get(alias, ())}

    def _choose_format(self, format_name: str | None) -> TableFormat | None:
        if format_name is None:
            formats = () if self.vocabulary is GALAXIES else FORMATS
            return next((table_format for table_format in formats if table_format.matches(self.index)), None)
        table_format = get_format(format_name)
        if table_format.signatures and not table_format.matches(self.index):
            self.errors.append(
                f"--format {format_name} needs the columns {table_format.signatures[0].replace(' ', ', ')}, "
                f"got {', '.join(self.names[:9])}"
            )
        return table_format

    def _find_matches(self, aliases: str) -> list[str]:
        """Return the columns of the first alias that has any, apart from those that are excluded."""
        groups = ([n for n in self.index.get(alias, ()) if n not in self.excluded_names] for alias in aliases.split())
        return next(filter(None, groups), [])

    def apply_overrides(self, overrides: ColumnOverrides) -> None:
        roles = self.vocabulary.roles
        valid_roles = [*roles, *(f"{name}_err" for name, role in roles.items() if role.error_aliases is not None)]
        for role, name in overrides.items():
            matches = [name] if name in self.names else self.index.get(normalize_column_name(name), [])
            if role not in valid_roles:
                self.errors.append(
                    f"{self.vocabulary.option} has no role {role!r}: give one of "
                    f"{', '.join(name for name, role in roles.items() if role.aliases)}, or an error such as "
                    f"{valid_roles[len(roles)]}"
                )
            elif name and len(matches) != 1:
                self.errors.append(
                    f"{format_remedy(self.vocabulary, role, name)} matches no column: there are "
                    f"{', '.join(self.names[:12])}"
                )
            elif name:
                self.columns[role] = matches[0]
        self.settled_roles.update(overrides)
        self.excluded_names.update(self.columns.values())

    def match_aliases(self) -> None:
        declared = self.table_format.columns if self.table_format else {}
        has_aliases = not self.table_format or self.table_format.has_aliases or self.vocabulary is not TRANSIENTS
        is_z_a_band = self._is_z_a_band()
        for role_name, role in self.vocabulary.roles.items():
            aliases = f"{declared.get(role_name, '')} {role.aliases * has_aliases}"
            if role_name == ("redshift" if is_z_a_band else "z"):
                aliases = re.sub(r"\bz\b", "", aliases)
            matches = self._find_matches(aliases)
            # A standard name takes precedence, except "flux", whose aliases may imply a unit, and "z" (see above).
            is_standard = bool(role.aliases) and role_name in self.names and role_name not in self.excluded_names
            if is_standard and role_name not in ("flux", "z"):
                matches = [role_name]
            if matches and role_name not in self.settled_roles:
                self._assign_role(role_name, matches)
        self._match_composite_columns()

    def _assign_role(self, role: str, matches: list[str]) -> None:
        self.columns[role] = matches[0]
        if len(matches) > 1:
            remedy = format_remedy(self.vocabulary, role, matches[0])
            self.errors.append(f"the columns {' and '.join(matches)} could each be {role}: choose one, as in {remedy}")

    def _is_z_a_band(self) -> bool:
        """Decide whether a bare ``z`` is a magnitude, and record an error if it could be either."""
        band_count = sum(bool(self._find_matches(band)) for band in "griy")
        if not (names := self._find_matches("z")) or not band_count or self.vocabulary is PHOTOMETRY:
            return False
        band_role = "host_z" if self.vocabulary is TRANSIENTS else "z"
        if band_role in self.columns or self._find_matches("zmag magz hostz"):
            return False
        has_redshift = "redshift" in self.settled_roles or self._find_matches("redshift zhelio zspec specz zbest")
        if band_count < _MIN_HOST_BAND_COUNT and not has_redshift:
            # Beside a position the other bands are not read, and a magnitude would be rejected as a redshift.
            if self.vocabulary is TRANSIENTS and self._find_matches(TRANSIENTS.roles["ra"].aliases):
                return False
            remedies = (format_remedy(self.vocabulary, role, names[0]) for role in ("redshift", band_role))
            self.errors.append(
                f"the column {names[0]} could be a redshift or a magnitude: "
                f"{', or '.join(remedies).replace('z to z', 'z to z_mag')}"
            )
        return True

    def _match_composite_columns(self) -> None:
        """Keep an angle's minutes and seconds only with its integer part, and find a time named with an offset."""
        for role, parts in _SEXAGESIMAL_PARTS.items():
            alias = normalize_column_name(self.columns.get(role, ""))
            is_integer_part = alias in _INTEGER_PART_ALIASES or (alias == role and f"{role}_seconds" in self.columns)
            if f"{role}_minutes" not in self.columns or not is_integer_part:
                self.columns = {key: name for key, name in self.columns.items() if key not in parts}
        if "ra" in self.columns:
            self.columns.pop("coordinates", None)
        if self.vocabulary is PHOTOMETRY and "mjd" not in self.settled_roles:
            names = self._find_matches(" ".join(filter(_TIME_WITH_OFFSET.fullmatch, self.index)))
            if names and "jd" not in self.columns.get("mjd", "").lower():
                self.columns["mjd"] = names[0]

    def match_ambiguous_aliases(self) -> None:
        """Assign an ambiguous column to a host role only if the other columns show that it describes the host."""
        if self.table_format and not self.table_format.has_aliases:
            return
        self.excluded_names.update(self.columns.values())
        matches = {
            role_name: names[0]
            for role_name, role in self.vocabulary.roles.items()
            if role_name not in self.columns.keys() | self.settled_roles
            and (names := self._find_matches(role.ambiguous_aliases))
        }
        band_roles = {f"host_{band}" for band in OPTICAL_BANDS}
        bands = {role: name for role, name in matches.items() if role in band_roles}
        # A table without positions describes hosts, which no search could find.
        if len(bands) >= _MIN_HOST_BAND_COUNT and not {"ra", "coordinates"} & self.columns.keys():
            self.inferred_columns |= bands
        if band_roles & (self.columns | self.inferred_columns).keys():
            self.inferred_columns |= {role: name for role, name in matches.items() if role not in band_roles}
        self.columns |= self.inferred_columns

    def pair_errors(self) -> None:
        """Find each value's error by the value's own name, and then by any alias that names no other column."""
        self.excluded_names.update(self.columns.values())
        errors_by_stem = self._index_errors()
        roles = {
            name: role
            for name, role in self.vocabulary.roles.items()
            if role.error_aliases is not None and name in self.columns and f"{name}_err" not in self.settled_roles
        }
        declared = self.table_format.columns if self.table_format else {}
        for is_own_name in (True, False):
            for name, role in roles.items():
                stems = self._list_stems(name, is_own_name=is_own_name)
                irregular = declared.get(f"{name}_err", "") if is_own_name else role.error_aliases or ""
                candidates = self._find_matches(irregular) + [n for s in stems for n in errors_by_stem.get(s, ())]
                candidates = [column for column in candidates if column not in self.excluded_names]
                if candidates and f"{name}_err" not in self.columns:
                    self.columns[f"{name}_err"] = candidates[0]
                    self.excluded_names.add(candidates[0])
        for name in roles:
            if f"{name}_err" not in self.columns:
                self._check_unpaired_errors(name)

    def _index_errors(self) -> dict[str, list[str]]:
        """Map the alias of a value to the columns that are named as its error."""
        errors_by_stem: dict[str, list[str]] = {}
        for alias, names in self.index.items():
            stems = {alias[: match.start()] + alias[match.end() :] for match in _ERROR_WORD.finditer(alias)}
            stems |= {alias[1:]} if alias[:1] in ("e", "d") and alias != "d" else set()
            stems |= {alias[:-1]} if names[0].lower().endswith("_e") else set()
            for stem in stems:
                errors_by_stem.setdefault(stem, []).extend(names)
        return errors_by_stem

    def _list_stems(self, role: str, *, is_own_name: bool) -> list[str]:
        if is_own_name:
            return list(index_columns([self.columns[role]]))
        stems = [normalize_column_name(role), *self.vocabulary.roles[role].aliases.split()]
        if role in REDSHIFT_ROLES and sum(name in self.columns for name in REDSHIFT_ROLES) == 1:
            stems += ["redshift", "z"]
        if self.vocabulary is PHOTOMETRY and (role == "mag" or "mag" not in self.columns):
            stems.append("")
        return [stem for stem in stems if stem not in self.index]

    def _check_unpaired_errors(self, role: str) -> None:
        """Record an error if ``role`` would get a default error while an unread column may hold the true one."""
        if role not in (*REDSHIFT_ROLES, "mag") or "flux_err" in self.columns:
            return
        for alias, (name, *_) in self.index.items():
            stem = _ERROR_WORD.sub("", alias, count=1)
            if stem == alias or stem in self.index or name in self.excluded_names:
                continue
            if role == "mag" or _REDSHIFT_STEM.fullmatch(stem) or (role == "redshift_phot" and not stem):
                remedy = format_remedy(self.vocabulary, f"{role}_err", name)
                option = self.vocabulary.option
                self.errors.append(
                    f"the column {name} may be the error of {self.columns[role]}: if it is, {remedy}; if not, "
                    f"{f'{option} {role}_err=' if option else 'drop it'}"
                )

    def list_unused_columns(self) -> dict[str, str]:
        if self.table_format and self.table_format.signatures and self.vocabulary is PHOTOMETRY:
            return {}
        if self.table_format and not self.table_format.has_aliases:
            return {}
        role_by_alias = {
            alias: role_name
            for role_name, role in reversed(list(self.vocabulary.roles.items()))
            for alias in f"{role.aliases} {role.ambiguous_aliases}".split()
            if role_name not in ("name", "id", "mjd", "status", "coordinates")
        }
        pattern = re.compile(self.vocabulary.relevant_pattern)
        unused = {
            name: "host_z" if alias == "z" and self.vocabulary is TRANSIENTS else role_by_alias.get(alias, "")
            for alias, names in self.index.items()
            if alias in role_by_alias or pattern.search(alias)
            for name in names
        }
        return {name: unused[name] for name in self.names if name in unused and name not in self.excluded_names}
