_OVERFLOW = """() => {
  const width = document.documentElement.clientWidth;
  const bad = [...document.querySelectorAll("main *:not(svg *)")].filter(part => {
    const box = part.getBoundingClientRect();
    const cut = part.scrollWidth > part.clientWidth + 1 && part.clientWidth > 0;
    const split = part.matches("span.whole") && new Set(
      [...part.getClientRects()].map(line => Math.round(line.top))).size > 1;
    return box.width && (box.right > width + 0.5 || cut || split);
  });
  return bad.map(part => part.outerHTML.slice(0, 80));
}"""


def overflow(page):
    """What passes the window's edge, scrolls sideways, or is a number broken over two lines."""
    return page.evaluate(_OVERFLOW)
