"""How small the text of an open page is."""

_SMALLEST = """() => Math.min(...[...document.body.querySelectorAll("*")].filter(element =>
  element.checkVisibility() && [...element.childNodes].some(node => node.nodeType === 3 && node.data.trim())
).map(element => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1)))"""


def smallest_text_px(page):
    """Text in a drawing counts at the size that it is scaled to."""
    return page.evaluate(_SMALLEST)
