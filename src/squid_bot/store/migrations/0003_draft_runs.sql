-- A local run always had this flag set, so it told nothing. What a draft changed is now worked out from the run's skips.
UPDATE records SET body = json_remove(body, '$.run.tests_draft') WHERE kind = 'local_run';
