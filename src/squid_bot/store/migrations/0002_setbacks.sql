-- An issue that a fault interrupted used to wait in the state "asking". Now it keeps its own state, and the question
-- is about its setback.
UPDATE records SET body = json_set(body, '$.topic', 'setback:issue:' || json_extract(body, '$.number'))
WHERE kind = 'question' AND shelf IN ('open', 'answered') AND json_extract(body, '$.topic') IN (
    SELECT 'promoter:' || key FROM records WHERE kind = 'item' AND json_extract(body, '$.interrupted') IS NOT NULL
);
UPDATE records SET body = json_set(body, '$.state', json_extract(body, '$.interrupted'), '$.reason', '')
WHERE kind = 'item' AND json_extract(body, '$.state') = 'asking' AND json_extract(body, '$.interrupted') IS NOT NULL;
UPDATE records SET body = json_remove(body, '$.interrupted') WHERE kind = 'item';
