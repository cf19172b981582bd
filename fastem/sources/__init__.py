"""Where rows come from. Each source maps a pass over its blocks and adds up the statistics."""
