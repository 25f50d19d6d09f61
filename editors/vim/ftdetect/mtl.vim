autocmd BufNewFile,BufRead *.mtl setfiletype mtl
