-- For Neovim 0.11 or later. Copy it to ~/.config/nvim/plugin/.
vim.filetype.add({ extension = { swarm = "swarm" } })
vim.lsp.config("swarm", { cmd = { "swarm", "lsp" }, filetypes = { "swarm" }, root_markers = { ".git" } })
vim.lsp.enable("swarm")
