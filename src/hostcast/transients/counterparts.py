"""What catalogs list at a transient's position, as the input column ``counterpart`` states it."""

#: In order of precedence: a parallax of 5σ; a cataloged star or active nucleus; a source that Gaia finds variable; an
#: unresolved source; and any other Gaia source. Each is within about 1″ of the transient.
COUNTERPARTS = ("parallax", "star", "agn", "variable", "point_source", "gaia")
