-- PostgreSQL moves the head within the insert itself, which SQLite cannot express.
CREATE TRIGGER move_head AFTER INSERT ON audit BEGIN
    UPDATE head SET seq = new.seq, hash = new.hash;
END;
