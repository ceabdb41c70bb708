"""Draws molecules with RDKit."""

from collections.abc import Sequence

from rdkit import Chem, rdBase
from rdkit.Chem.Draw import rdMolDraw2D

SIZE = 300, 220
MOST_ATOMS = 300
"""Larger molecules take seconds to lay out, and their pictures are illegible."""
RAISES, LOWERS = (0.95, 0.4, 0.1), (0.2, 0.55, 0.95)


def molecule_svg(smiles: str, tints: Sequence[float] = ()) -> str:
    """Return an `<svg>` element for a page, or `""` if the molecule cannot be drawn.

    `tints` colours each atom, from -1 for blue through 0 for none to 1 for orange.
    """
    with rdBase.BlockLogs():
        mol = Chem.MolFromSmiles(smiles.partition(" ")[0])
    if mol is None or mol.GetNumAtoms() > MOST_ATOMS:
        return ""
    colours = {
        atom: tuple(1 - min(abs(tint), 1) * (1 - part) for part in (RAISES if tint > 0 else LOWERS))
        for atom, tint in enumerate(tints)
    }
    drawer = rdMolDraw2D.MolDraw2DSVG(*SIZE)
    if colours:
        drawer.drawOptions().useBWAtomPalette()
        drawer.drawOptions().highlightRadius = 0.5
        drawer.drawOptions().atomHighlightsAreCircles = True
    drawer.DrawMolecule(mol, list(colours), [], colours)
    drawer.FinishDrawing()
    text = drawer.GetDrawingText()
    return text[text.index("<svg") :]
