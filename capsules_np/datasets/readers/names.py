"""What the name of a folder, a file or an array says of its contents."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

SPLITS = {
    "train": "train training trn trainval treino treinamento entrenamiento 训练 訓練 学習",
    "test": "test testing tst teste prueba 测试 測試 テスト",
    "validation": "val valid validation validate dev eval evaluation holdout 验证 驗證 検証",
}
ROLES = {  # the surest words come first
    "y": "y labels label lbls lbl targets target classes class",
    "x": "x images image imgs img pixels inputs input features data",
}
FILLERS = "set sets dataset split dir folder files csv idx arr 集 数据 数据集 データ"

_SPLIT_OF = {word: split for split, words in SPLITS.items() for word in words.split()}
_ROLE_OF = {word: role for role, words in ROLES.items() for word in words.split()}
_PLAIN = [*_ROLE_OF, *FILLERS.split()]
_RUN_TOGETHER = re.compile(  # xtrain, testset
    "({0}|.*mnist)?({1})({0})?".format("|".join(_PLAIN), "|".join(_SPLIT_OF))
)


@dataclass(frozen=True)
class Name:
    split: str | None  # "train", "test" or "validation"
    role: str | None  # "x" for images, or "y" for labels
    doubt: int = 0  # the place of the role's word in ROLES: "x" is surer than "data"
    rest: tuple[str, ...] = ()  # the other words, such as the data set's own name


@lru_cache(maxsize=1024)
def parse(name: str) -> Name:
    """For example, kmnist-train-imgs has the split "train", the role "x", and the rest "kmnist"."""
    words = _words(name)
    splits = {_SPLIT_OF[word] for word in words if word in _SPLIT_OF}
    split = None if {"train", "test"} <= splits else next((s for s in SPLITS if s in splits), None)
    rest = tuple(word for word in words if word not in _SPLIT_OF and word not in _PLAIN)
    for word, role in _ROLE_OF.items():
        if word in words:
            return Name(split, role, ROLES[role].split().index(word), rest)
    return Name(split, None, 0, rest)


def best_of(candidates: list[T], rank: Callable[[T], tuple[int, ...]]) -> list[T]:
    """All that tie for the lowest rank."""
    lowest = min(map(rank, candidates), default=None)
    return [candidate for candidate in candidates if rank(candidate) == lowest]


def _words(name: str) -> list[str]:
    name = re.sub(r"\d+x\d+", " ", unicodedata.normalize("NFKC", name))  # a size, such as 32x32
    name = re.sub(r"(?i)t10k|(?<=\b[xy])_?te\b", " test ", name)  # MNIST's t10k, and Xte
    name = re.sub(r"(?i)(?<=\b[xy])_?tr\b", " train ", name)  # Xtr
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)  # camelCase
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", name.lower()):
        together = _RUN_TOGETHER.fullmatch(word)
        words += filter(None, together.groups()) if together else [word]
    return words
