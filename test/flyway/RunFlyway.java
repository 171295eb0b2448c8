import org.flywaydb.core.Flyway;

/** "flyway migrate" or "flyway repair", without the drivers for other databases that Flyway's own program brings. */
class RunFlyway {
    public static void main(String[] arguments) {
        Flyway flyway = Flyway.configure().envVars().load();

        if (arguments[0].equals("repair")) {
            flyway.repair();
        } else {
            flyway.migrate();
        }
    }
}
