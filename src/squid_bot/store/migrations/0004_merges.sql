-- Each merge now has a record of its own, which outlasts its issue's. Earlier ones are found in the ledger.
INSERT OR IGNORE INTO records
SELECT 'merge', ledger.number, CAST(item.key AS TEXT), json_object(
    'pr', ledger.number,
    'issue', item.key,
    'title', json_extract(item.body, '$.title'),
    'commit', json_extract(ledger.data, '$.commit'),
    'head', coalesce(json_extract(ledger.data, '$.head'), ''),
    'onto', (SELECT json_extract(body, '$.merged_onto') FROM records WHERE kind = 'local_pull' AND key = ledger.number),
    'at', ledger.at
)
FROM records AS item JOIN ledger ON ledger.number = json_extract(item.body, '$.pr') AND ledger.kind = 'merged'
WHERE item.kind = 'item' AND json_extract(item.body, '$.state') = 'merged'
    AND json_extract(ledger.data, '$.commit') IS NOT NULL;
