"""A posterior under other assumptions, by importance weights or by fitting again."""
