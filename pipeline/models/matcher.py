"""The CNN-LSTM that embeds one picture of a worker, and a clip of one, in the same space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.inference.matcher import CROP_HEIGHT, CROP_WIDTH
from pipeline.models.staged import Staged

STAGES = 3
STRIPES = 6
EMBEDDING = 64


class Stripes(nn.Module):
    """The frozen CNN: (N, height, width, 3) crops to (N, features), pooled in stripes from head to feet."""

    def __init__(self, backbone: Staged) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(backbone.mean), nn.Buffer(backbone.scale)
        self.stages = nn.ModuleList([backbone.stem, *backbone.stages[:STAGES]])
        self.requires_grad_(False).eval()
        self.features = self(torch.zeros(1, CROP_HEIGHT, CROP_WIDTH, 3)).shape[1]

    def forward(self, crops: Tensor) -> Tensor:
        feature, pooled = (crops.permute(0, 3, 1, 2).float() - self.mean) * self.scale, []
        for stage in self.stages:
            feature = stage(feature)
            rows, columns = map(int, feature.shape[2:])
            middle = feature[..., columns // 4 : columns - columns // 4]  # the sides are mostly background
            pooled.append(functional.avg_pool2d(middle, (rows // STRIPES, columns // 2)).flatten(1))
        return torch.cat(pooled, 1)


class Embedder(nn.Module):
    """The part that trains: (N, T, features) to unit vectors for the last picture and for the clip."""

    def __init__(self, typical: Tensor) -> None:
        """`typical` is (M, features), and sets each feature's centre and scale."""
        super().__init__()
        self.centre, self.spread = nn.Buffer(typical.mean(0)), nn.Buffer(typical.std(0) + 1e-3)
        self.project = nn.Sequential(nn.Dropout(0.2), nn.Linear(typical.shape[1], EMBEDDING))
        self.lstm = nn.LSTM(EMBEDDING, EMBEDDING, batch_first=True)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pictures = self.project((features - self.centre) / self.spread)
        # The LSTM adds to the pictures, so a clip starts out in their space.
        clip = (pictures + self.lstm(pictures)[0]).mean(1)
        return functional.normalize(pictures[:, -1]), functional.normalize(clip)


class MatcherNetwork(nn.Module):
    """As it ships: (N, T, height, width, 3) uint8 clips to their two embeddings."""

    def __init__(self, stripes: Stripes, embedder: nn.Module) -> None:
        super().__init__()
        self.stripes, self.embedder = stripes, embedder
        self.eval()

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        features = self.stripes(clips.flatten(0, 1))
        image, video = self.embedder(features.reshape(clips.shape[0], -1, self.stripes.features))
        return image, video
