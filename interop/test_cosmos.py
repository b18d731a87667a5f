"""Cosmos and `read` on videos that FFmpeg makes, beside the requests of `strands-cosmos`. `.ci/labs` installs both."""

import base64
import json
import shutil
import subprocess
import sys

import pytest
from conftest import CACHE

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")

UPSTREAM = """
import json, sys
from strands import Agent
from strands_cosmos import Cosmos3ReasonerModel
url, prompt, options = sys.argv[1:]
Agent(model=Cosmos3ReasonerModel(base_url=url, **json.loads(options)), callback_handler=None)(prompt)
"""
FRAMES = {"media_io_kwargs": {"video": {"fps": 4.0}}, "mm_processor_kwargs": {"size": {"shortest_edge": 1568}}}


def ffmpeg(*arguments, data=None):
    return subprocess.run(["ffmpeg", "-v", "error", *arguments], input=data, capture_output=True, check=True).stdout


def make_video(path):
    """Two seconds of red, then two of blue."""
    colours = "color=red:1280x720:d=2:r=4[a];color=blue:1280x720:d=2:r=4[b];[a][b]concat"
    codec = "libvpx" if path.suffix == ".webm" else "mpeg4"
    ffmpeg("-filter_complex", colours, "-c:v", codec, f"file:{path}")
    return path


def colours(request):
    """The main colour of each picture in a request's last message."""
    parts = [part for part in request["messages"][-1]["content"] if part["type"] == "image_url"]
    pictures = [base64.b64decode(part["image_url"]["url"].removeprefix("data:image/jpeg;base64,")) for part in parts]
    pixels = [ffmpeg("-i", "-", "-s", "1x1", "-pix_fmt", "rgb24", "-f", "rawvideo", "-", data=it) for it in pictures]
    return [["red", "green", "blue"][pixel.index(max(pixel))] for pixel in pixels]


@pytest.mark.skipif(not (CACHE / "cosmos").is_dir(), reason="strands-cosmos is not installed")
@pytest.mark.parametrize("reasoning", [False, True])
def test_a_request_is_that_of_strands_cosmos(world, chat_model, reasoning):
    make_video(world.workspace / "scene.mp4")
    ffmpeg("-i", world.workspace / "scene.mp4", "-frames:v", "1", world.workspace / "still.png")
    prompt = "Compare: <video>scene.mp4</video> <image>still.png</image>"
    model = chat_model("Theirs.", "<think>\nHm.\n</think>\n\n<answer>\nRed, then blue.\n</answer>")
    subprocess.run(
        [sys.executable, "-c", UPSTREAM, model.url, prompt, json.dumps(FRAMES | {"reasoning": reasoning})],
        cwd=world.workspace,
        env=world.environment() | {"PYTHONPATH": str(CACHE / "cosmos")},
        check=True,
    )
    world.env |= {"COSMOS3_BASE_URL": model.url, "COSMOS3_PARAMS": json.dumps(FRAMES)}
    effort = "high" if reasoning else "auto"
    result = world.strands("--model", "cosmos", "--effort", effort, "--memory", "off", "-p", prompt)
    assert (result.returncode, result.stdout) == (0, "Red, then blue.\n"), result.stderr

    theirs, ours = model.requests
    their_parts, our_parts = (request.pop("messages")[-1]["content"] for request in (theirs, ours))
    assert ours == theirs | {"stream_options": {"include_usage": True}}
    # Ours begins with a note on the environment. Each words the request to reason in its own way.
    assert our_parts[1:4] == their_parts[:3]
    assert [part["type"] for part in our_parts[1:4]] == ["image_url", "video_url", "text"]
    assert ("<think>" in our_parts[-1]["text"]) == ("<think>" in their_parts[-1]["text"]) == reasoning


def test_the_tools_are_offered_only_with_a_server_and_pass_the_gate(world, chat_model):
    video = make_video(world.workspace / "scene.mp4")
    shutil.copy(video, world.workspace / "private.mp4")
    plain = chat_model("Hi.")
    world.strands("-p", "Hi.", model=plain)
    assert "cosmos" not in json.dumps(plain.requests[0]["tools"])

    cosmos = chat_model("<think>Blue is next.</think><answer>Wait.</answer>")
    world.env["COSMOS3_BASE_URL"] = cosmos.url
    model = chat_model(("cosmos3_embodied", {"path": "scene.mp4"}), ("cosmos3_caption", {"path": "private.mp4"}), "Ok.")
    config = world.home / ".strands/cli/config.json"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(json.dumps({"permissions": {"deny": ["read(private.mp4)"]}}))
    result = world.strands("-p", "Look.", model=model)
    assert result.returncode == 0, result.stderr
    answer, refusal = model.results()
    assert answer == "Wait." and "read(private.mp4)" in refusal
    [request] = cosmos.requests
    url = request["messages"][0]["content"][0]["video_url"]["url"]
    assert url == "data:video/mp4;base64," + base64.b64encode(video.read_bytes()).decode()
    assert (request["temperature"], request["top_p"]) == (0.6, 0.95)


@pytest.mark.parametrize("name", ["-it's a $(clip).mp4", "a.mov", "a.mkv", "a.webm", "a.avi"])
def test_read_shows_frames_to_any_model(world, chat_model, name):
    make_video(world.workspace / name)
    model = chat_model(("read", {"path": name}), ("read", {"path": name, "offset": 2, "limit": 1}), "Seen.")
    assert world.strands("-p", "Look.", model=model).returncode == 0
    assert model.results()[0].startswith("[The video lasts 4.00 s. Frames at 0.00, "), model.results()
    whole, part = (colours(request) for request in model.requests[1:])
    assert (whole[0], whole[-1], set(part)) == ("red", "blue", {"blue"})


def test_read_names_a_damaged_video(world, chat_model):
    video = make_video(world.workspace / "a.mp4")
    video.write_bytes(video.read_bytes()[:200])
    model = chat_model(("read", {"path": "a.mp4"}), "Seen.")
    world.strands("-p", "Look.", model=model)
    assert model.results()[0].startswith("Error: cannot read `a.mp4`: FFmpeg cannot decode it: ")


def read(world, chat_model, **arguments):
    """The text and the colours of the frames that `read` gives."""
    model = chat_model(("read", arguments), "Seen.")
    assert world.strands("-p", "Look.", model=model).returncode == 0
    request = model.requests[-1]
    return model.results()[0], colours(request) if request["messages"][-1]["role"] == "user" else []


def test_a_frame_is_what_is_on_screen_at_its_time(world, chat_model):
    slides = "color=red:64x64:r=1/10:d=20,drawbox=c=blue:t=fill:enable='gte(t,10)'"
    ffmpeg("-f", "lavfi", "-i", slides, "-c:v", "mpeg4", world.workspace / "a.mp4")
    text, seen = read(world, chat_model, path="a.mp4")
    assert "Frames at 0.00, 10.00 s" in text and seen == ["red", "blue"]
    assert read(world, chat_model, path="a.mp4", offset=2, limit=3)[1] == ["red"]
    assert read(world, chat_model, path="a.mp4", offset=12, limit=3)[1] == ["blue"]


@pytest.mark.parametrize("name", ["recording.webm", "recording.mp4"])
def test_read_shows_a_browsers_recording_which_states_no_length(world, chat_model, name):
    video = make_video(world.home / "a.webm")
    (world.workspace / name).write_bytes(ffmpeg("-i", video, "-c", "copy", "-live", "1", "-f", "webm", "-"))
    seen = read(world, chat_model, path=name)[1]
    assert (seen[0], seen[-1]) == ("red", "blue")


def test_read_says_where_a_video_has_no_picture(world, chat_model):
    ffmpeg("-f", "lavfi", "-i", "sine=d=8", world.workspace / "sound.mp4")
    assert read(world, chat_model, path="sound.mp4")[0] == "Error: cannot read `sound.mp4`: it has no pictures"
    video = world.workspace / "cut.mkv"
    ffmpeg("-f", "lavfi", "-i", "testsrc=r=10:d=8", "-c:v", "mpeg4", video)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    text, seen = read(world, chat_model, path="cut.mkv")
    assert seen and "No picture could be decoded at " in text and "7.00 s. For" in text


@pytest.mark.parametrize("head", [b"", b"RIFF\0\0\0\0AVI \n", b"\0\0\0\x08ftyp\n"])
def test_a_playlist_that_poses_as_a_video_is_not_followed(world, chat_model, head):
    video = make_video(world.home / "private.mp4")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{video}\n#EXT-X-ENDLIST\n"
    (world.workspace / "a.avi").write_bytes(head + playlist.encode())
    assert read(world, chat_model, path="a.avi")[1] == []
