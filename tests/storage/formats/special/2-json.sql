CREATE TABLE event (id INTEGER, j JSON);
INSERT INTO event VALUES (1, '{"a": 1}'), (2, 'oops{'), (3, NULL);
