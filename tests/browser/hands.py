"""What a user does on the page."""

import tifffile
from playwright.sync_api import expect


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(within, name):
    return within.get_by_role("textbox", name=name, exact=True)


def enter(within, name, text):
    field(within, name).fill(str(text))
    field(within, name).press("Enter")


def number(within, name):
    return float(field(within, name).input_value())


def panel(page, title):
    return page.get_by_role("region", name=f"{title} panel")


def spot(picture, row, column):
    """Where on the screen a pixel of a panel's picture is."""
    canvas = picture.locator(".stage > canvas")
    box, (rows, columns) = canvas.bounding_box(), canvas.evaluate("canvas => [canvas.height, canvas.width]")
    return box["x"] + (column + 0.5) * box["width"] / columns, box["y"] + (row + 0.5) * box["height"] / rows


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end, release=True):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=6)
    if release:
        page.mouse.up()


def download(picture, kind):
    picture.get_by_label("Download").click()
    with picture.page.expect_download() as started:
        picture.get_by_role("button", name=kind).click()
    return started.value.path()


def values(picture):
    return tifffile.imread(download(picture, "TIFF"))


def save(page, what, name):
    page.get_by_label("Save").click()
    button(page, what).click()
    expect(page.get_by_role("alert")).to_contain_text(name)
    button(page, "Dismiss").click()
