-- Classification: learn from twenty past loans which applicants will default. This file needs no other tables.

CREATE OR REPLACE TEMP TABLE loans AS
FROM (VALUES
    (1,  'Y', 'N',  50, 'N'), (2,  'Y', 'N', 100, 'N'), (3,  'N', 'Y', 135, 'Y'), (4,  'Y', 'N', 125, 'N'),
    (5,  'Y', 'N',  50, 'N'), (6,  'N', 'N',  30, 'N'), (7,  'Y', 'Y',  10, 'N'), (8,  'Y', 'N',  10, 'Y'),
    (9,  'Y', 'N',  75, 'N'), (10, 'Y', 'Y',  45, 'N'), (11, 'Y', 'N',  60, 'Y'), (12, 'N', 'Y', 125, 'Y'),
    (13, 'Y', 'Y',  20, 'N'), (14, 'N', 'N',  15, 'N'), (15, 'N', 'N',  60, 'N'), (16, 'Y', 'N',  15, 'Y'),
    (17, 'Y', 'N',  35, 'N'), (18, 'N', 'Y', 160, 'Y'), (19, 'Y', 'N',  40, 'N'), (20, 'Y', 'N',  30, 'N')
) AS loans(id, married, previous_default, income, defaulted);

-- Which question tells the most? Before any split the entropy is 0.8813 bits, and the Gini index 0.42.
SELECT feature, threshold, round(gain, 4) AS gain, round(gain_ratio, 4) AS gain_ratio, round(gini, 4) AS gini
FROM split_scores(loans, target := 'defaulted');

-- ID3 asks that question, then the best one in each branch, until every leaf is pure. A model is a table of one row.
CREATE OR REPLACE TEMP TABLE full_tree AS
FROM decision_tree(loans, target := 'defaulted', criterion := 'gain', prune := false);

FROM model_tree(full_tree);

-- It gets every past loan right, but only by giving some of them a leaf of their own.
FROM confusion_matrix(full_tree, loans);

-- By default a tree is pruned to the splits that the rows give real evidence for. Each leaf is a rule in SQL.
CREATE OR REPLACE TEMP TABLE risk AS FROM decision_tree(loans, target := 'defaulted');

FROM model_rules(risk);

-- Judge new applicants, and say why.
WITH applicants(applicant, married, previous_default, income) AS (VALUES ('Ann', 'Y', 'N', 70), ('Bob', 'N', 'Y', 150))
SELECT applicant, prediction, round(probability, 2) AS probability, reason
FROM predict(risk, applicants)
ORDER BY applicant;

-- A fair test hides each loan from the tree that judges it. Twenty rows turn out to be too few to learn much from.
FROM cross_validate(loans, target := 'defaulted', folds := 20) WHERE metric = 'accuracy';
