"""Class trees, and the parsing of spectroscopic types."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hostcast.errors import HostcastError
from hostcast.numerics.arrays import Array, clamp_values

CLASSES = ("Ia", "Ibc", "II", "IIn", "SLSN")
#: For each class, the pattern of its normalized spellings. The first match is used.
_SPELLING_PATTERNS = frozendict(
    IIn=r"iin.*|slsnii",
    SLSN=r"slsn[ir]?",
    Ia=r"ia.*",
    Ibc=r"i[bc](n|c|bl|/c|n/icn)?(pec|carich)?",
    II=r"ii[plb]?(pec)?",
)
#: The class whose rates and colors stand for each group of classes, by its normalized spelling.
_GROUP_TEMPLATES = frozendict(
    cc="II", nonia="II", hrich="II", hpoor="Ibc", stripped="Ibc", sesn="Ibc", thermonuclear="Ia"
)


class Taxonomy:
    """A tree of classes.

    Parameters
    ----------
    children : mapping of str to sequence of str
        The children of each inner node.

    Attributes
    ----------
    nodes : list of str
        Every node but the root.
    parents : dict of str to str
        The parent of each of ``nodes``.
    leaves : tuple of str
        The classes that a model predicts.
    leaf_nodes : list of int
        The index of each leaf in ``nodes``.
    paths, siblings : ndarray, shape (node_count, node_count)
        ``paths[a, b]`` is 1 if b is a or an ancestor of a. ``siblings[a, b]`` is 1 if they have the same parent.
    leaf_paths : ndarray, shape (leaf_count, node_count)
        The leaves' rows of ``paths``.
    depths : ndarray, shape (node_count,)
        The distance of each node from the root.
    templates : tuple of str
        For each leaf, the member of ``CLASSES`` that it or its nearest ancestor stands for; otherwise II.
    unknown_leaves : list of str
        The leaves that stand for no supernova class. Only a model file of format 1 may have any.

    Raises
    ------
    HostcastError
        If ``children`` is not a tree.
    """

    def __init__(self, children: Mapping[str, Sequence[str]]) -> None:
        self.children = {parent: list(names) for parent, names in children.items()}
        self.nodes = [name for names in self.children.values() for name in names]
        self.parents = parents = {name: parent for parent, names in self.children.items() for name in names}
        if len(roots := sorted(set(self.children) - set(parents))) != 1:
            raise HostcastError(f"a class tree needs one root, but {self.children} has the roots {roots}")
        if repeated_names := [name for name in parents if self.nodes.count(name) > 1]:
            raise HostcastError(f"a class tree needs one parent for every class, but {repeated_names} are repeated")
        leaves = [name for name in self.nodes if name not in self.children]
        self.leaves = CLASSES if set(leaves) == set(CLASSES) else tuple(leaves)
        self.paths = np.array([np.isin(self.nodes, _list_lineage(name, parents)) for name in self.nodes], np.float32)
        self.siblings = np.array([[parents[a] == parents[b] for b in self.nodes] for a in self.nodes], np.float32)
        self.depths = self.paths.sum(axis=1)
        self.leaf_nodes = [self.nodes.index(leaf) for leaf in self.leaves]
        self.leaf_paths = self.paths[self.leaf_nodes]
        templates = [
            next(filter(None, map(_find_template, _list_lineage(leaf, parents)[:-1])), None) for leaf in self.leaves
        ]
        self.templates = tuple(template or "II" for template in templates)
        self.unknown_leaves = [leaf for leaf, template in zip(self.leaves, templates, strict=True) if not template]

    def find_node(self, spelling: str) -> str | None:
        """Find the node for a spectroscopic type.

        Parameters
        ----------
        spelling : str
            A type such as ``"SN Ic-BL"``, or a node's name.

        Returns
        -------
        str or None
            The node of that name; otherwise the type's class in ``SUPERNOVAE``, or the nearest ancestor of that
            class, that this tree has; otherwise None.
        """
        nodes = _index_by_spelling(self.nodes)
        standard_name = parse_class(spelling) or _index_by_spelling(SUPERNOVAE.nodes).get(_normalize_spelling(spelling))
        lineage = _list_lineage(standard_name, SUPERNOVAE.parents) if standard_name else []
        return next((nodes[key] for key in map(_normalize_spelling, [spelling, *lineage]) if key in nodes), None)

    def compute_leaf_probabilities(self, logits: Array) -> Array:
        """Apply a softmax among siblings, and multiply the results along the path to each leaf.

        Parameters
        ----------
        logits : ndarray, shape (node_count, row_count)
            Clamped to ±15.

        Returns
        -------
        ndarray, shape (leaf_count, row_count)
        """
        logits = clamp_values(logits, -15, 15)
        return np.exp(self.leaf_paths @ (logits - np.log(self.siblings @ np.exp(logits))))


def parse_class(spelling: str) -> str | None:
    """Map a spectroscopic type to one of ``CLASSES``.

    Parameters
    ----------
    spelling : str
        A type as TNS, BTS or FLEET spell it.

    Returns
    -------
    str or None
        None if the type belongs to none of ``CLASSES``.
    """
    normalized = _normalize_spelling(spelling)
    return next((name for name, pattern in _SPELLING_PATTERNS.items() if re.fullmatch(pattern, normalized)), None)


def _find_template(name: str) -> str | None:
    return parse_class(name) or _GROUP_TEMPLATES.get(_normalize_spelling(name))


def _list_lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    """List ``name`` and its ancestors, ending with the root."""
    lineage = [name]
    while lineage[-1] in parents:
        if len(lineage) > len(parents):
            raise HostcastError(f"the class tree has a loop through {name!r}")
        lineage.append(parents[lineage[-1]])
    return lineage


def _index_by_spelling(names: Sequence[str]) -> dict[str, str]:
    return {_normalize_spelling(name): name for name in names}


def _normalize_spelling(spelling: str) -> str:
    """Convert to lower case, and remove separators and the prefixes "SN" and "type"."""
    normalized = re.sub(r"[\s_-]", "", spelling.lower()).removeprefix("sn").removeprefix("type")
    return "cc" if normalized in ("corecollapse", "ccsn") else normalized


#: The tree of Villar et al. (2025).
SUPERNOVAE = Taxonomy(
    {"SN": ["Ia", "CC"], "CC": ["H-rich", "H-poor"], "H-rich": ["II", "IIn"], "H-poor": ["Ibc", "SLSN"]}
)
