-- Nearest neighbours: what grade will a student get in a course? That of the most similar enrolment so far.
-- A select-project-join turns the star into one row for each enrolment, and both knn and predict read that.

CREATE OR REPLACE TABLE student (student_id INTEGER, name VARCHAR, major VARCHAR, year INTEGER, gpa DECIMAL(2, 1));
INSERT INTO student VALUES
    (1, 'Amara', 'Computing', 3, 3.9),
    (2, 'Bo', 'Computing', 2, 2.7),
    (3, 'Carmen', 'Biology', 4, 3.5),
    (4, 'Dmitri', 'Biology', 1, 2.4),
    (5, 'Esi', 'Computing', 3, 3.7),
    (6, 'Farid', 'Biology', 1, 2.6);

CREATE OR REPLACE TABLE course (course_id INTEGER, title VARCHAR, department VARCHAR, level INTEGER);
INSERT INTO course VALUES
    (1, 'Programming', 'Computing', 100),
    (2, 'Databases', 'Computing', 300),
    (3, 'Cells', 'Biology', 100),
    (4, 'Genetics', 'Biology', 300);

-- The facts. An enrolment has no grade until its term ends.
CREATE OR REPLACE TABLE enrolment (student_id INTEGER, course_id INTEGER, term VARCHAR, grade VARCHAR);
INSERT INTO enrolment VALUES
    (1, 1, 'autumn', 'A'), (1, 2, 'autumn', 'A'), (1, 4, 'autumn', 'B'),
    (2, 1, 'autumn', 'B'), (2, 2, 'autumn', 'C'),
    (3, 1, 'autumn', 'B'), (3, 3, 'autumn', 'A'), (3, 4, 'autumn', 'A'),
    (4, 1, 'autumn', 'D'), (4, 3, 'autumn', 'C'),
    (5, 2, 'spring', NULL), (5, 4, 'spring', NULL), (6, 1, 'spring', NULL), (6, 3, 'spring', NULL);

CREATE OR REPLACE VIEW enrolment_details AS
SELECT name, title, major, year, gpa, department, level, term, grade
FROM enrolment
JOIN student USING (student_id)
JOIN course USING (course_id);

-- Numbers are compared in standard deviations, so that level, in hundreds, does not drown gpa.
CREATE OR REPLACE TABLE nearest_grade AS
FROM knn(
    (SELECT major, year, gpa, department, level, grade FROM enrolment_details WHERE term = 'autumn'),
    target := 'grade',
    k := 1
);

-- Esi is most like Amara, and Farid most like Dmitri.
SELECT name, title, prediction AS likely_grade
FROM predict(nearest_grade, (FROM enrolment_details WHERE term = 'spring'))
ORDER BY name, title;
