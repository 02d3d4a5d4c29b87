"""Pictures for tests, and what a model was sent of them."""

import base64
import io
import random

from PIL import ExifTags, Image


def photo(size=(64, 48), colour="red", kind="JPEG", *, mode="RGB", orientation=1, grain=False):
    """As a phone takes it, with where it was taken."""
    image = Image.new(mode, size, colour)
    if grain:
        image = Image.frombytes("L", size, random.Random(0).randbytes(size[0] * size[1]))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "PrivatePhone"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 31.0, 12.0)}
    image.save(written := io.BytesIO(), kind, exif=exif, comment=b"PrivatePlace")
    return written.getvalue()


def url(content, kind="image/jpeg"):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def part(content):
    return {"type": "image_url", "image_url": {"url": url(content)}}


def sent(request):
    """The bytes of each picture on a user's message."""
    contents = (message["content"] for message in request.body["messages"] if message["role"] == "user")
    parts = [one for content in contents if isinstance(content, list) for one in content if one["type"] == "image_url"]
    return [base64.b64decode(one["image_url"]["url"].removeprefix("data:image/jpeg;base64,")) for one in parts]


def opened(content):
    return Image.open(io.BytesIO(content))
