"""Escapes any text so that plain pdflatex prints it, without any package."""

import re
import unicodedata

_GREEK = dict(
    zip(
        "αβγδεϵζηθικλμµνξπρστυφϕχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu mu nu xi pi
        rho sigma tau upsilon varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon
        Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
_OPERATORS = dict(
    zip(
        "±∓·×÷≤≥≠≈∼∞→←↑↓↔√∑∈ℓ•§¶⊕⊗★",
        """pm mp cdot times div leq geq neq approx sim infty rightarrow leftarrow
        uparrow downarrow leftrightarrow surd Sigma in ell bullet S P oplus otimes
        star""".split(),  # noqa: SIM905
        strict=True,
    )
)
_LETTERS = dict(zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split(), strict=True))  # noqa: SIM905
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or \\ would read them as options
    | {character: f"$\\{name}$" for character, name in (_GREEK | _OPERATORS).items()}
    | {character: f"\\{name}{{}}" for character, name in _LETTERS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",  # the default text font has no straight quote
        "`": r"\`{}",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "°": r"$^\circ$",
        "\N{MINUS SIGN}": "$-$",
        "\N{EN DASH}": r"\textendash{}",
        "\N{EM DASH}": r"\textemdash{}",
        "\N{LEFT SINGLE QUOTATION MARK}": r"\textquoteleft{}",
        "\N{RIGHT SINGLE QUOTATION MARK}": r"\textquoteright{}",
        "“": r"\textquotedblleft{}",
        "”": r"\textquotedblright{}",
    }
)


def escape(text: str, breakable: bool = False) -> str:
    """Return LaTeX that prints `text` and runs none of it.

    Args:
        text: Any text. A character that the standard fonts lack is printed as its code point.
        breakable: Whether a line may break inside a long word, such as a path.

    Returns:
        One line of ASCII.
    """
    words = []
    for word in unicodedata.normalize("NFC", text).split():
        joint = r"\penalty200{}" if breakable and len(word) > 24 else ""
        words.append(joint.join(map(_character, word)))
    # Two hyphens, quotes or commas in a row would become a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(words))


def _character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii() and character.isprintable():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks and all(mark in _ACCENTS for mark in marks) and base.isascii():
        for mark in marks:
            base = f"\\{_ACCENTS[mark]}{{{base}}}"
        return base
    if (plain := unicodedata.normalize("NFKC", character)) != character:
        kind = unicodedata.decomposition(character).partition(" ")[0]
        command = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(kind, "")
        return f"{command}{{{''.join(map(_character, plain))}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
