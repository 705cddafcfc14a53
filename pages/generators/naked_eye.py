"""The Naked-eye test: a game of telling generated images from real ones."""

import secrets

import numpy as np
import streamlit as st

from pages.components import custom
from pages.components.pictures import Tile, picture, sheet
from pages.generators.loading import load_explorer

ROUNDS = 10


def naked_eye_test(source: str) -> None:
    game = st.session_state.setdefault("game", secrets.randbelow(2**31))
    images, is_generated = load_explorer(source).lineup(game, ROUNDS)
    guesses: list[bool] = st.session_state.setdefault(f"guesses-{source}-{game}", [])
    if len(guesses) < ROUNDS:
        _ask(images, guesses)
    else:
        _score(images, is_generated, guesses[:ROUNDS])
        st.button("Play again", type="primary", on_click=st.session_state.update, kwargs={"game": game + 1})


def _ask(images: np.ndarray, guesses: list[bool]) -> None:
    """Shows the next image. A button adds to `guesses`, True for "generated"."""
    done = len(guesses)
    _, middle, _ = st.columns([3, 2, 3])
    with middle:
        st.progress(done / ROUNDS, f"Image {done + 1} of {ROUNDS}: real, or generated?")
        picture(images[done], "An image that may be real or generated")
        with st.container(horizontal=True, key="guesses"):
            for label, guess in (("Real", False), ("Generated", True)):
                # A key for each round, so that an answer meant for one image never lands on the next.
                st.button(label, on_click=guesses.append, args=(guess,), width="stretch", key=f"guess-{label}-{done}")
    custom.run_script("single_click", {"selector": ".st-key-guesses button"})


def _score(images: np.ndarray, is_generated: np.ndarray, guesses: list[bool]) -> None:
    is_right = np.array(guesses) == is_generated
    st.subheader(f"You got {is_right.sum()} of {ROUNDS}")
    st.markdown("Guessing gets half. The FuzzGAN paper's 30 subjects got 49% on its own MNIST generator.")
    tiles = []
    for image, generated, right in zip(images, is_generated, is_right, strict=True):
        truth = "generated" if generated else "real"
        mark = "✓" if right else "✗"
        tiles.append(Tile(image, f"{truth} {mark}", wrong=not right))
    sheet(tiles, columns=ROUNDS)
