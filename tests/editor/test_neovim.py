"""The manual's configuration, in Neovim itself."""

import json
import shutil
import subprocess
import sys

import pytest
from language.test_docs import blocks_of
from python.support import needs

from harness import EXAMPLES, environment

SESSION = """
local seen = {}
local function soon(condition) assert(vim.wait(60000, condition, 20)) end
local function keys(typed) vim.api.nvim_feedkeys(vim.keycode(typed), "tx", false) end
vim.cmd.edit("matmul.tile")
soon(function() return vim.lsp.semantic_tokens.get_at_pos(0, 2, 0) ~= nil and
    #vim.lsp.semantic_tokens.get_at_pos(0, 2, 0) > 0 end)
seen.colour = vim.lsp.semantic_tokens.get_at_pos(0, 2, 0)[1].type

vim.fn.search("acc);")
keys("K")
soon(function() return vim.b.lsp_floating_preview ~= nil end)
seen.hover = vim.api.nvim_buf_get_lines(vim.fn.winbufnr(vim.b.lsp_floating_preview), 0, -1, false)
keys("<C-]>")
seen.definition = vim.trim(vim.api.nvim_get_current_line())

keys("o/* 😀 */ acc += nothing;<Esc>")
soon(function() return #vim.diagnostic.get(0) > 0 end)
local found = vim.diagnostic.get(0)[1]
seen.error = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
io.stdout:write(vim.json.encode(seen))
"""


@needs("pygls")
@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim")
def test_neovim(tmp_path):
    (configuration,) = [text for language, text in blocks_of("editors.md") if language == "lua"]
    command = f'{json.dumps(sys.executable)}, "-m", "tilec.lsp"'
    (tmp_path / "init.lua").write_text(configuration.replace('"tilec-lsp"', command))
    (tmp_path / "session.lua").write_text(SESSION)
    shutil.copy(EXAMPLES / "matmul.tile", tmp_path)
    child = subprocess.run(
        ["nvim", "--headless", "-n", "-u", "init.lua", "-c", "luafile session.lua", "-c", "qall!"],
        cwd=tmp_path,
        env=environment(python=True, XDG_STATE_HOME=tmp_path),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert child.stdout, child.stderr
    seen = json.loads(child.stdout)
    assert "acc: f32[128, 256]" in seen.pop("hover")
    assert seen.pop("definition").startswith("let mut acc =")
    assert seen == {"colour": "keyword", "error": ["nothing"]}
