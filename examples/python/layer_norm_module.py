"""Layer normalisation as an nn.Module, from two kernels, in a small network that trains."""

from pathlib import Path

import torch

import tilec

EXAMPLES = Path(__file__).resolve().parent.parent

layer_norm = tilec.torch.operator(
    "example::layer_norm",
    tilec.load(EXAMPLES / "layernorm.tile").layernorm,
    backward=tilec.load(EXAMPLES / "neural/layernorm_backward.tile").layernorm_backward,
    detach=["mean", "rstd"],
)


class LayerNorm(torch.nn.Module):
    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.bias = torch.nn.Parameter(torch.zeros(width))
        self.eps = eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y, _mean, _rstd = layer_norm(x.reshape(-1, x.shape[-1]), self.weight, self.bias, self.eps)
        return y.reshape(x.shape)


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = torch.nn.Linear(8, 48), LayerNorm(48), torch.nn.ReLU(), torch.nn.Linear(48, 1)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    x = torch.randn(64, 8, device=device)
    target = x[:, :1] * x[:, 1:2]
    for step in range(61):
        loss = torch.nn.functional.mse_loss(model(x), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step:2}  loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
