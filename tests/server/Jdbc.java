import java.sql.*;
import java.util.*;

/** Prints what a JDBC driver makes of the server at a URL: a name and a value on each line. */
public class Jdbc {
    static void print(String name, ResultSet rows, String... columns) throws SQLException {
        StringJoiner all = new StringJoiner("; ");
        while (rows.next()) {
            StringJoiner row = new StringJoiner(" ");
            for (String column : columns) row.add(String.valueOf(rows.getObject(column)));
            all.add(row.toString());
        }
        System.out.println(name + "=" + all);
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            Statement statement = connection.createStatement();
            String values = "SELECT true AS b, TRY_CAST('nan' AS DOUBLE) AS n, price, day AS d FROM sale WHERE id = 2";
            print("values", statement.executeQuery(values), "b", "n", "price", "d");
            statement.setMaxRows(2);
            print("limited", statement.executeQuery("SELECT id FROM sale ORDER BY id"), "id");
            statement.setMaxRows(0);
            statement.setFetchSize(10);
            print("streamed", statement.executeQuery("SELECT id FROM sale WHERE id % 250 = 0 ORDER BY id"), "id");

            connection.setAutoCommit(false);
            statement.execute("CREATE OR REPLACE TABLE archive.old (content BLOB)");
            PreparedStatement insert = connection.prepareStatement("INSERT INTO archive.old VALUES (?)");
            for (byte[] content : new byte[][] {{'\\', 'x', '4', '1'}, {-1, 0, '\''}}) {
                insert.setBytes(1, content);
                insert.addBatch();
            }
            insert.executeBatch();
            connection.commit();
            print("bytes", statement.executeQuery("SELECT HEX(content) AS h FROM archive.old ORDER BY h"), "h");

            DatabaseMetaData catalog = connection.getMetaData();
            print("catalogs", catalog.getCatalogs(), "TABLE_CAT");
            print("tables", catalog.getTables("shop", null, "%", null), "TABLE_NAME", "TABLE_TYPE");
            print("views", catalog.getTables("shop", null, null, new String[] {"VIEW"}), "TABLE_NAME");
            ResultSet columns = catalog.getColumns("shop", null, "sale", "%");
            print("columns", columns, "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE", "NULLABLE");
            print("primary", catalog.getPrimaryKeys("shop", null, "sale"), "COLUMN_NAME", "KEY_SEQ");
            String[] ends = {"FKTABLE_NAME", "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME"};
            print("imported", catalog.getImportedKeys("shop", null, "sale"), ends);
            print("exported", catalog.getExportedKeys("shop", null, "customer"), ends);
            print("crossed", catalog.getCrossReference("shop", null, "customer", "shop", null, "sale"), ends);
            print("indexes", catalog.getIndexInfo("shop", null, "sale", false, true), "INDEX_NAME", "COLUMN_NAME");
            print("identifier", catalog.getBestRowIdentifier("shop", null, "sale", 0, true), "COLUMN_NAME");
            print("procedures", catalog.getProcedures("shop", null, "%"), "PROCEDURE_NAME");
        }
    }
}
