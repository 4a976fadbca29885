-- A recap finds the last day's merges, and those undone in it, without reading the years before.
CREATE INDEX merges_by_time ON records (coalesce(json_extract(body, '$.undone_at'), json_extract(body, '$.at')))
WHERE kind = 'merge' AND json_valid(body);
